// The functions of NVRTC that wp calls, on g++. The "CUBIN" is a length and a shared library.

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

struct Program { std::string source, image, log; };

static std::string contents(const std::string& path) {
    std::stringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

extern "C" {

int nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 0; return 0; }
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
    *program = new Program{source, "", ""};
    return 0;
}
int nvrtcDestroyProgram(Program** program) { delete *program; return 0; }

int nvrtcCompileProgram(Program* program, int, const char**) {
    const std::string& source = program->source;
    if (const char* copies = getenv("STAND_IN_SOURCES")) {
        std::ofstream(std::string(copies) + "/" + std::to_string(std::hash<std::string>()(source)) + ".cu") << source;
    }
    size_t name = source.find(") wp_", source.find("extern \"C\" __global__")) + 2;
    bool has_collectives = false;
    for (const char* call : {"wp::combine(", "wp::add_total(", "__syncthreads("}) {
        has_collectives |= source.find(call, name) != std::string::npos;
    }

    std::string folder = "/tmp/wp-stand-in-XXXXXX";
    if (!mkdtemp(folder.data())) return 1;
    std::ofstream(folder + "/kernel.cpp") << source << "STAND_IN_EXPORT("
        << source.substr(name, source.find('(', name) - name) << ", " << has_collectives << ")\n";
    std::string command = "cd " + folder + " && g++ -std=c++17 -Og -w -pipe -ffp-contract=off -fno-strict-aliasing"
        " -fno-gnu-unique -fsanitize=undefined,float-cast-overflow -fno-sanitize=null,pointer-overflow,object-size,vptr"
        " -fsanitize-undefined-trap-on-error -shared -fPIC -nostdlib -Wl,-Bsymbolic -DSTAND_IN_MODULE"
        " -include '" FOLDER "/device.h' kernel.cpp -o kernel.so -lm -lgcc 2>log";
    int status = system(command.c_str());
    std::string library = contents(folder + "/kernel.so");
    size_t bytes = library.size();
    program->image = std::string((char*)&bytes, sizeof bytes) + library;
    program->log = contents(folder + "/log");
    std::filesystem::remove_all(folder);
    return status == 0 ? 0 : 6;
}

#define OUTPUT(name, field)                                                                       \
    int nvrtcGet##name##Size(Program* program, size_t* size) { *size = program->field.size(); return 0; } \
    int nvrtcGet##name(Program* program, char* to) { program->field.copy(to, std::string::npos); return 0; }
OUTPUT(CUBIN, image)
OUTPUT(PTX, source)
OUTPUT(ProgramLog, log)

}  // extern "C"
