//! What crosses between C and Rust: strings, results and errors, but never a panic.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_uint};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::LocalKey;

use nix::libc::{FILE, fflush, fwrite};
use rawpmc::{Code, Error, ErrorKind, Verdict};

/// `rawpmc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Status {
    Ok = 0,
    Absent = 1,
    InvalidInput = 2,
    Unavailable = 3,
    IoError = 4,
    WrongThread = 5,
    InternalError = 6,
}

/// `RAWPMC_NO_COUNT`.
pub const NO_COUNT: u64 = u64::MAX;

/// A status other than `Ok`, with its code and its message.
#[derive(Debug)]
pub struct Failure {
    status: Status,
    code: Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(status: Status, code: Code, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Status::InvalidInput, Code::InvalidInput, message)
    }

    /// Makes this the failure that `rawpmc_error_code` and `rawpmc_error_message` describe on this thread.
    #[cold]
    fn publish(self) -> Status {
        keep_text(&CODE, serde_json::json!(self.code).as_str().unwrap_or_default());
        keep_text(&MESSAGE, &self.message);
        self.status
    }

    #[cold]
    fn null(what: &str) -> Self {
        Self::invalid(format!("the {what} is a null pointer"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput => Status::InvalidInput,
            ErrorKind::Io => Status::IoError,
            _ => Status::Unavailable,
        };
        Self::new(status, error.reason().code, error.to_string())
    }
}

/// Keeps a string alive for C, until the thread puts the next one there.
pub type TextBuffer = LocalKey<RefCell<CString>>;

thread_local! {
    static CODE: RefCell<CString> = RefCell::default();
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// The message in `atexit` handlers and static destructors, where thread-local values are gone.
const NO_BUFFER: &CStr = c"(no message: the thread is ending)";

/// Copies `text` into `buffer`, and returns the copy.
pub fn keep_text(buffer: &'static TextBuffer, text: &str) -> *const c_char {
    let keep = |kept: &RefCell<CString>| {
        kept.replace(c_string(text));
        kept.borrow().as_ptr()
    };
    buffer.try_with(keep).unwrap_or(NO_BUFFER.as_ptr())
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Runs the body of an exported function. If it fails or panics, the thread's message says why.
pub fn guarded<T>(body: impl FnOnce() -> Result<T>) -> std::result::Result<T, Status> {
    catch_unwind(AssertUnwindSafe(|| body().map_err(Failure::publish)))
        .unwrap_or_else(|panic| Err(bug(panic)))
}

#[cold]
fn bug(_: Box<dyn Any + Send>) -> Status {
    Failure::new(Status::InternalError, Code::Unknown, "rawpmc has a bug: see standard error").publish()
}

pub fn status_of(body: impl FnOnce() -> Result<()>) -> Status {
    guarded(body).err().unwrap_or(Status::Ok)
}

/// The `rawpmc_verdict` that `body` gives. It is `RAWPMC_INVALID` if that fails.
pub fn verdict_of(body: impl FnOnce() -> Result<Verdict>) -> c_uint {
    match guarded(body) {
        Ok(Verdict::Clean) => 3,
        Ok(Verdict::Switched) => 2,
        Ok(Verdict::Unchecked) => 1,
        _ => 0,
    }
}

/// Like [`status_of`], for entering and leaving regions, where any further instruction would be counted. It
/// only catches panics, so a `body` that fails must set the error's message itself.
#[inline(always)]
pub fn never_panicking(body: impl FnOnce() -> Status) -> Status {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(bug)
}

/// A pointer argument for a result, which C promises to be null or writable.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Stores the result of `body` in `out`. On failure it stores `none`, so that no stale value is left for a
/// caller that ignores the status.
pub fn answer<T>(out: Out<'_, T>, none: T, body: impl FnOnce() -> Result<T>) -> Status {
    status_of(|| {
        let out = out.ok_or_else(|| Failure::null("place for the result"))?.write(none);
        *out = body()?;
        Ok(())
    })
}

/// A pointer argument that C promises to be null or valid for the call.
pub type In<'a, T> = Option<&'a T>;

pub fn required<'a, T>(pointer: In<'a, T>, what: &str) -> Result<&'a T> {
    pointer.ok_or_else(|| Failure::null(what))
}

/// # Safety
///
/// `items` is null or points to `count` of them.
pub unsafe fn array<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

/// A `const char *` argument. C promises that it is null or a string.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn of(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub fn bytes_if_any(&self) -> Option<&[u8]> {
        // SAFETY: it is not null, so C has promised a string.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn bytes(&self, what: &str) -> Result<&[u8]> {
        self.bytes_if_any().ok_or_else(|| Failure::null(what))
    }

    /// # Safety
    ///
    /// The pointer is not null, and the string has at least `count` bytes.
    #[inline]
    pub unsafe fn first_bytes(&self, count: usize) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.0.cast(), count) }
    }

    pub fn get(&self, what: &str) -> Result<&str> {
        str::from_utf8(self.bytes(what)?).map_err(|_| Failure::invalid(format!("the {what} is not UTF-8")))
    }
}

/// A `FILE *` argument. C promises that it is null or open.
#[repr(transparent)]
pub struct Stream(*mut FILE);

impl Stream {
    /// The stream as a writer. It is the program's own, so that the text keeps its place in the program's output.
    pub fn writer(self) -> Result<impl Write> {
        if self.0.is_null() { Err(Failure::null("stream")) } else { Ok(OpenStream(self.0)) }
    }

    /// Writes `text`, and flushes the stream.
    pub fn write(self, text: &[u8]) -> Result<()> {
        let mut writer = self.writer()?;
        writer.write_all(text).and_then(|()| writer.flush()).map_err(cannot_print)
    }
}

pub fn cannot_print(cause: io::Error) -> Failure {
    Error::io("print the results", cause).into()
}

struct OpenStream(*mut FILE);

impl Write for OpenStream {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        // SAFETY: it is not null, so C has promised an open stream.
        match unsafe { fwrite(text.as_ptr().cast(), 1, text.len(), self.0) } {
            0 if !text.is_empty() => Err(io::Error::last_os_error()),
            written => Ok(written),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        // SAFETY: as above.
        if unsafe { fflush(self.0) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_error_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(NO_BUFFER.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_error_code() -> *const c_char {
    CODE.try_with(|code| code.borrow().as_ptr()).unwrap_or(c"unknown".as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
