// The functions of NVIDIA's driver that wp calls. See README.md for what this one insists on.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

#include "warps.h"

using namespace stand_in;

namespace {

constexpr int SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500;
constexpr int DEVICES = 2, MULTIPROCESSORS = 4;
constexpr size_t PAGE = 4096, ALIGNMENT = 256;

struct Block { char* pages; size_t page_bytes, bytes; bool is_freed; };
struct Context { std::map<char*, Block> blocks; size_t used; };
using Work = std::vector<std::function<void()>>;
struct Stream { Context* context; Work work; bool is_capturing; };
struct Graph { Context* context; Work work; };
struct Function { Context* context; const Module* module; };

std::mutex& lock = *new std::mutex;
Context* contexts = new Context[DEVICES]();
auto& counts = *new std::map<std::string, long>;
thread_local Context* bound;

size_t setting(const char* name, size_t otherwise) {
    const char* text = getenv(name);
    return text ? strtoull(text, nullptr, 10) : otherwise;
}

void require(bool holds, const char* cause) { if (!holds) fail(cause); }

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void protect(Context* context, int access) {
    for (auto& [address, block] : context->blocks) mprotect(block.pages, block.page_bytes, access);
}

void check_range(char* address, size_t bytes) {
    auto after = bound->blocks.upper_bound(address);
    require(after != bound->blocks.begin(), "an address is not on this device");
    auto& [start, block] = *--after;
    require(address + bytes <= start + block.bytes && !block.is_freed, "a range is outside its allocation");
}

void check_stream(Stream* stream, bool may_capture) {
    require(stream && stream->context == bound, "a stream is used outside its context");
    require(may_capture || !stream->is_capturing, "this call cannot be captured");
}

__attribute__((destructor)) void write_counts() {
    FILE* file = getenv("STAND_IN_COUNTS") ? fopen(getenv("STAND_IN_COUNTS"), "w") : nullptr;
    if (!file) return;
    for (auto& [name, count] : counts) fprintf(file, "%s %ld\n", name.c_str(), count);
    fclose(file);
}

}  // namespace

#define ENTER std::lock_guard<std::mutex> guard(lock); counts[__func__]++

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* version) { *version = setting("STAND_IN_VERSION", 13000); return SUCCESS; }
int cuGetErrorString(int, const char** text) { *text = "the stand-in refused"; return SUCCESS; }
int cuDeviceGetCount(int* count) { *count = DEVICES; return SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return ordinal < DEVICES ? SUCCESS : INVALID_VALUE; }
int cuDevicePrimaryCtxRetain(Context** context, int device) { *context = contexts + device; return SUCCESS; }
int cuCtxSetCurrent(Context* context) { bound = context; return SUCCESS; }
int cuDeviceGetDefaultMemPool(Context** pool, int device) { *pool = contexts + device; return SUCCESS; }
int cuMemPoolSetAttribute(Context*, int, void*) { return SUCCESS; }
int cuMemPoolTrimTo(Context*, size_t) { return SUCCESS; }
int cuMemHostAlloc(void** host, size_t bytes, unsigned) { *host = memset(malloc(bytes), 0xa5, bytes); return SUCCESS; }
int cuMemHostGetDevicePointer_v2(void** device, void* host, unsigned) { *device = host; return SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    static const std::map<int, int> known{{16, MULTIPROCESSORS}, {75, 9}, {76, 0}};
    *value = known.at(attribute);
    return SUCCESS;
}

int cuStreamCreate(Stream** stream, unsigned) {
    require(bound, "there is no context");
    *stream = new Stream{bound, {}, false};
    return SUCCESS;
}

int cuStreamDestroy_v2(Stream* stream) { check_stream(stream, false); delete stream; return SUCCESS; }

int cuStreamSynchronize(Stream* stream) {
    ENTER;
    check_stream(stream, false);
    if (stream->work.empty()) return SUCCESS;
    protect(bound, PROT_READ | PROT_WRITE);
    for (auto& work : stream->work) work();
    stream->work.clear();
    protect(bound, PROT_NONE);
    return SUCCESS;
}

int cuMemAllocAsync(char** address, size_t bytes, Stream* stream) {
    ENTER;
    check_stream(stream, false);
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > setting("STAND_IN_BYTES", size_t(4) << 30) - bound->used) return OUT_OF_MEMORY;
    size_t page_bytes = round_up(bytes, PAGE);
    char* pages = (char*)mmap(nullptr, page_bytes + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "the host is out of memory");
    *address = pages + page_bytes - round_up(bytes, ALIGNMENT);
    bound->blocks[*address] = {pages, page_bytes, bytes, false};
    bound->used += bytes, counts["live"]++;
    stream->work.push_back([=] { memset(pages, 0xa5, page_bytes); });
    return SUCCESS;
}

int cuMemFreeAsync(char* address, Stream* stream) {
    ENTER;
    check_stream(stream, false);
    require(bound->blocks.count(address) && !bound->blocks[address].is_freed, "this is not an allocation");
    Block& block = bound->blocks[address];
    block.is_freed = true, bound->used -= block.bytes, counts["live"]--;
    stream->work.push_back([=] {
        for (char* byte = address + block.bytes; byte < block.pages + block.page_bytes; byte++) {
            require(*byte == char(0xa5), "a kernel wrote past an allocation");
        }
        munmap(block.pages, block.page_bytes + PAGE);
        bound->blocks.erase(address);
    });
    return SUCCESS;
}

int cuMemsetD8Async(char* address, unsigned char byte, size_t bytes, Stream* stream) {
    ENTER;
    check_stream(stream, true), check_range(address, bytes);
    stream->work.push_back([=] { memset(address, byte, bytes); });
    return SUCCESS;
}

static int copy(char* to, char* from, size_t bytes, Stream* stream, bool to_device, bool from_device) {
    check_stream(stream, to_device && from_device);
    if (to_device) check_range(to, bytes);
    if (from_device) check_range(from, bytes);
    stream->work.push_back([=] { memcpy(to, from, bytes); });
    return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(char* to, char* from, size_t n, Stream* s) { ENTER; return copy(to, from, n, s, true, false); }
int cuMemcpyDtoHAsync_v2(char* to, char* from, size_t n, Stream* s) { ENTER; return copy(to, from, n, s, false, true); }
int cuMemcpyDtoDAsync_v2(char* to, char* from, size_t n, Stream* s) { ENTER; return copy(to, from, n, s, true, true); }

// An image is its length and then a shared library.
int cuModuleLoadData(void** module, const char* image) {
    ENTER;
    size_t bytes;
    memcpy(&bytes, image, sizeof bytes);
    std::string path = "/tmp/wp-stand-in-" + std::to_string(counts[__func__]) + "-XXXXXX";
    int file = mkstemp(path.data());
    require(write(file, image + sizeof bytes, bytes) == ssize_t(bytes), "an image is damaged");
    close(file);
    *module = dlopen(path.c_str(), RTLD_NOW);
    unlink(path.c_str());
    if (!*module) fail(dlerror());
    return SUCCESS;
}

int cuModuleGetFunction(Function** function, void* module, const char* name) {
    *function = new Function{bound, (const Module*)dlsym(module, (std::string("module_") + name).c_str())};
    return (*function)->module ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Stream* stream, void** given, void**) {
    ENTER;
    check_stream(stream, true);
    require(function->context == bound, "a kernel is launched outside its context");
    require(blocks_y * blocks_z * threads_y * threads_z == 1 && threads % 32 == 0, "the stand-in has no such grid");
    if (blocks == 0 || blocks >> 31 || threads == 0 || threads > 256 || shared_bytes > 4 * SHARED_WORDS) return INVALID_VALUE;
    const Module* module = function->module;
    std::vector<unsigned long long> words;
    std::vector<size_t> starts;
    for (const unsigned* size = module->argument_sizes; *size; size++) {
        starts.push_back(words.size());
        words.resize(words.size() + round_up(*size, 8) / 8);
        memcpy(&words[starts.back()], *given++, *size);
    }
    if (words.size() * 8 > 4096) return INVALID_VALUE;
    stream->work.push_back([=]() mutable {
        std::vector<void*> arguments;
        for (size_t start : starts) arguments.push_back(&words[start]);
        run_grid(*module, arguments.data(), blocks, threads, shared_bytes);
    });
    return SUCCESS;
}

int cuStreamBeginCapture_v2(Stream* stream, int) {
    ENTER;
    check_stream(stream, false);
    require(stream->work.empty(), "the stand-in captures only on an idle stream");
    stream->is_capturing = true;
    return SUCCESS;
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
    require(stream->is_capturing, "the stream is not capturing");
    *graph = new Graph{bound, {}};
    (*graph)->work.swap(stream->work);
    stream->is_capturing = false;
    return SUCCESS;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
    ENTER;
    *executable = new Graph(*graph), counts["live"]++;
    return SUCCESS;
}

int cuGraphLaunch(Graph* graph, Stream* stream) {
    ENTER;
    check_stream(stream, false);
    require(graph->context == bound, "a graph is launched outside its context");
    stream->work.insert(stream->work.end(), graph->work.begin(), graph->work.end());
    return SUCCESS;
}

int cuGraphDestroy(Graph* graph) { delete graph; return SUCCESS; }
int cuGraphExecDestroy(Graph* graph) { ENTER; delete graph, counts["live"]--; return SUCCESS; }

}  // extern "C"
