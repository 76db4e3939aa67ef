//! Finds and calls NVRTC. cudarc's own loader serves only the major version that it was built for.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use libloading::Library;

use crate::error::{Error, Result};

/// The major versions that can be used, best first.
const MAJORS: [u32; 2] = [13, 12];

type Program = *mut c_void;
type Text = *const c_char;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Contents = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// NVIDIA's run-time compiler. It needs no GPU.
pub struct Nvrtc {
    /// Where it was found and its version, which together stand for the code that it generates.
    pub(super) identity: String,
    pub(super) path: PathBuf,
    pub(super) major: u32,
    create:
        unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    outputs: [(Size, Contents); 3],
    _library: Library,
}

/// What NVRTC made of a source.
pub struct Cubin {
    /// The machine code.
    pub image: Vec<u8>,
    /// The PTX that it was assembled from.
    pub ptx: String,
    /// The compiler's messages, with the registers, stack and spills of each function.
    pub log: String,
}

fn file_name(major: u32) -> String {
    if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") }
}

/// The folders of NVIDIA's wheels, in the packages of the `python3` on the path.
fn wheel_folders() -> Vec<PathBuf> {
    let python = if cfg!(windows) { "python" } else { "python3" };
    let listed =
        Command::new(python).args(["-c", "import sys; print(*sys.path[1:], sep='\\n')"]).output();
    let listed = String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default())
        .into_owned();
    let wheels =
        listed.lines().map(|packages| Path::new(packages).join("nvidia")).filter(|it| it.is_dir());
    let inner = if cfg!(windows) {
        ["cu13/bin/x86_64", "cuda_nvrtc/bin"]
    } else {
        ["cu13/lib", "cuda_nvrtc/lib"]
    };
    wheels.flat_map(|wheels| inner.map(|folder| wheels.join(folder))).collect()
}

/// The files to try, in order. The wheels are looked for only if nothing earlier loads.
fn candidates(newest: u32) -> Box<dyn Iterator<Item = PathBuf>> {
    let files = move |folder: PathBuf| {
        MAJORS
            .into_iter()
            .filter(move |&major| major <= newest)
            .map(move |major| folder.join(file_name(major)))
    };
    match std::env::var_os("WP_NVRTC").filter(|path| !path.is_empty()).map(PathBuf::from) {
        Some(folder) if folder.is_dir() => Box::new(files(folder)),
        Some(file) => Box::new(std::iter::once(file)),
        None => {
            let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
            let toolkits = named.chain([OsString::from("/usr/local/cuda")]);
            let inner = if cfg!(windows) { "bin" } else { "lib64" };
            let toolkits = toolkits.map(move |toolkit| Path::new(&toolkit).join(inner));
            // With no folder, the system's loader searches its own path.
            let wheels = std::iter::once_with(wheel_folders).flatten();
            Box::new(toolkits.chain([PathBuf::new()]).chain(wheels).flat_map(files))
        }
    }
}

impl Nvrtc {
    /// The first NVRTC found whose code a driver for CUDA `newest` runs. It is looked for once.
    pub fn get(newest: u32) -> Result<&'static Self> {
        static FOUND: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
        let find = || {
            let mut tried = String::new();
            for path in candidates(newest) {
                match Self::load(&path, newest) {
                    Ok(nvrtc) => return Ok(nvrtc),
                    Err(cause) => tried += &format!("\n  {}: {cause}", path.display()),
                }
            }
            let wheel = if newest == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
            Err(format!(
                "NVRTC was not found. Install the CUDA toolkit, or `pip install {wheel}`, or set \
                 WP_NVRTC to the library or its folder. Tried:{tried}"
            ))
        };
        FOUND.get_or_init(find).as_ref().map_err(|cause| Error::Device(cause.clone()))
    }

    fn load(path: &Path, newest: u32) -> Result<Self, String> {
        fn cause(error: libloading::Error) -> String {
            std::error::Error::source(&error).unwrap_or(&error).to_string()
        }
        /// # Safety
        ///
        /// `F` is the type of the function.
        unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
            // SAFETY: the caller vouches for the type, and the library is kept beside the pointer.
            unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(cause)
        }
        // SAFETY: the library is NVRTC, which is safe to load, and each type is that of `nvrtc.h`.
        unsafe {
            let library = Library::new(path).map_err(cause)?;
            let version: unsafe extern "C" fn(*mut u32, *mut u32) -> c_int =
                function(&library, "nvrtcVersion")?;
            let (mut major, mut minor) = (0, 0);
            version(&raw mut major, &raw mut minor);
            if major > newest || major < MAJORS[1] {
                return Err(format!("it is for CUDA {major}, and the driver for CUDA {newest}"));
            }
            let output = |name: &str| {
                Ok::<_, String>((
                    function(&library, &format!("{name}Size"))?,
                    function(&library, name)?,
                ))
            };
            Ok(Self {
                identity: format!("{} {major}.{minor}", path.display()),
                path: path.to_owned(),
                major,
                create: function(&library, "nvrtcCreateProgram")?,
                compile: function(&library, "nvrtcCompileProgram")?,
                destroy: function(&library, "nvrtcDestroyProgram")?,
                outputs: [
                    output("nvrtcGetCUBIN")?,
                    output("nvrtcGetPTX")?,
                    output("nvrtcGetProgramLog")?,
                ],
                _library: library,
            })
        }
    }

    /// The compiler's options for a compute capability, such as 90.
    pub(super) fn options(architecture: u32) -> [String; 4] {
        let target = format!("--gpu-architecture=sm_{architecture}");
        // Multiply-adds are fused in the IR. Fusing more would make an adjoint's values differ.
        [&target, "--std=c++17", "--fmad=false", "--ptxas-options=-v"].map(str::to_owned)
    }

    /// Compiles `source` for a compute capability, such as 90. The error is the compiler's log.
    pub fn compile(&self, source: &str, architecture: u32) -> Result<Cubin, String> {
        let text = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let options =
            Self::options(architecture).iter().map(|it| text(it)).collect::<Result<Vec<_>, _>>()?;
        let (source, mut program) = (text(source)?, std::ptr::null_mut());
        let (options, none): (Vec<_>, _) =
            (options.iter().map(|it| it.as_ptr()).collect(), std::ptr::null());
        // SAFETY: the strings outlive the calls, each output is given the room that NVRTC asks for,
        // and the program is destroyed last.
        unsafe {
            let status = (self.create)(
                &raw mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                none,
                none,
            );
            if status != 0 {
                return Err(format!("NVRTC could not start (error {status})"));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let [image, ptx, log] = self.outputs.map(|(size_of, contents)| {
                let mut size = 0;
                size_of(program, &raw mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    contents(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (self.destroy)(&raw mut program);
            let [ptx, log] =
                [ptx, log].map(|it| String::from_utf8_lossy(&it).trim_end_matches('\0').to_owned());
            if status == 0 {
                Ok(Cubin { image, ptx, log })
            } else {
                Err(format!("{log} (error {status})"))
            }
        }
    }
}
