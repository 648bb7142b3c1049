//! Errors, panics, pointers and text on their way between C and Rust.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fedmat::ErrorKind;
use serde::de::DeserializeOwned;

/// How a call ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum FedmatStatus {
    Ok = 0,
    /// An argument or a setting is not valid.
    Invalid = 1,
    /// A dataset, folder or key is missing or cannot be read.
    Data = 2,
    /// A site's release policy forbids it.
    Refused = 3,
    /// It is past a limit, such as that on memory.
    Limit = 4,
    /// A port cannot be opened, or a site cannot be reached.
    Connection = 5,
    /// A script is not valid, or failed.
    Script = 6,
    /// fedmat has a fault.
    Internal = 7,
}

pub struct Failure(FedmatStatus, String);

pub type Outcome<T = ()> = Result<T, Failure>;

impl FedmatStatus {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure(self, cause.to_string())
    }

    pub fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Data => Self::Data,
            ErrorKind::Refused => Self::Refused,
            ErrorKind::Limit => Self::Limit,
            ErrorKind::Connection => Self::Connection,
            _ => Self::Script,
        }
    }
}

pub fn invalid(cause: impl Display) -> Failure {
    FedmatStatus::Invalid.because(cause)
}

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn fedmat_last_error() -> *const c_char {
    LAST_ERROR
        .try_with(|text| text.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}

pub fn call(work: impl FnOnce() -> Outcome) -> FedmatStatus {
    let panicked =
        |_| Err(FedmatStatus::Internal.because("fedmat panicked: standard error says where"));
    let Err(Failure(status, message)) =
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
    else {
        return FedmatStatus::Ok;
    };
    LAST_ERROR.try_with(|text| text.replace(to_c(message))).ok();
    status
}

/// A [`call`] that makes a handle.
pub unsafe fn make<T>(out: *mut *mut T, work: impl FnOnce() -> Outcome<T>) -> FedmatStatus {
    call(|| {
        let mut out = unsafe { out.as_mut() };
        out.iter_mut().for_each(|out| **out = std::ptr::null_mut());
        // The work runs in any case, since it may have handles to take.
        let made = work()?;
        let out = out.ok_or_else(|| null("out"))?;
        *out = Box::into_raw(Box::new(made));
        Ok(())
    })
}

pub fn null(name: &str) -> Failure {
    invalid(format!("`{name}` is NULL"))
}

pub unsafe fn handle<'a, T>(pointer: *const T, name: &str) -> Outcome<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

pub unsafe fn take<T>(pointer: *mut T) -> Option<T> {
    (!pointer.is_null()).then(|| *unsafe { Box::from_raw(pointer) })
}

pub unsafe fn free<T>(pointer: *mut T) {
    call(|| {
        drop(unsafe { take(pointer) });
        Ok(())
    });
}

pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(name)),
        _ if !pointer.is_aligned() || count > isize::MAX as usize / size_of::<T>() => Err(invalid(
            format!("`{name}` is not aligned, or its count is too large"),
        )),
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

pub unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Outcome<Option<&'a str>> {
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose()
        .map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Outcome<&'a str> {
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| null(name))
}

pub unsafe fn texts<'a>(
    pointer: *const *const c_char,
    count: usize,
    name: &str,
) -> Outcome<Vec<&'a str>> {
    let pointers = unsafe { list(pointer, count, name) }?;
    pointers
        .iter()
        .map(|&one| unsafe { text(one, name) })
        .collect()
}

/// What some text names, such as an id or a release level.
pub unsafe fn named<T: DeserializeOwned>(pointer: *const c_char, name: &str) -> Outcome<T> {
    serde_json::from_value(unsafe { text(pointer, name) }?.into())
        .map_err(|cause| invalid(format!("`{name}`: {cause}")))
}

pub fn to_c(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', r"\0")).unwrap_or_default()
}

/// A callback's own data.
#[derive(Clone, Copy)]
pub struct Context(*mut c_void);

// The header says that callbacks run on any thread.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}
