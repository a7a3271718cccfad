//! The line of Python that has called mpi4py, through the interpreter's stable interface of 3.9.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::sync::LazyLock;

type Object = *mut c_void;

macro_rules! interpreter {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?,)*) => {
        #[allow(non_snake_case)]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        static INTERPRETER: LazyLock<Option<Interpreter>> = LazyLock::new(|| {
            Some(Interpreter {
                // SAFETY: the name ends with a zero, and Python documents the signature.
                $($name: unsafe {
                    let found = libc::dlsym(libc::RTLD_DEFAULT, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<Object, Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>>(found)?
                },)*
            })
        });
    };
}

interpreter! {
    Py_IsInitialized: fn() -> c_int,
    PyGILState_Ensure: fn() -> c_int,
    PyGILState_Release: fn(c_int),
    PyEval_GetFrame: fn() -> Object,
    PyFrame_GetCode: fn(Object) -> Object,
    PyFrame_GetLineNumber: fn(Object) -> c_int,
    PyObject_GetAttrString: fn(Object, *const c_char) -> Object,
    PyUnicode_EncodeFSDefault: fn(Object) -> Object,
    PyBytes_AsString: fn(Object) -> *const c_char,
    PyErr_Occurred: fn() -> Object,
    PyErr_Clear: fn(),
    Py_IncRef: fn(Object),
    Py_DecRef: fn(Object),
}

/// It exists only while this thread holds the interpreter's lock.
pub struct Line {
    python: &'static Interpreter,
    code: Object,
    number: i32,
}

/// `None` if no code of Python's is running on this thread.
pub fn with_current_line<T>(look: impl FnOnce(&Line) -> T) -> Option<T> {
    let python = INTERPRETER.as_ref()?;
    // SAFETY: the interpreter runs, its lock is held around all other calls, and the frame is current.
    unsafe {
        let state = ((python.Py_IsInitialized)() != 0).then(|| (python.PyGILState_Ensure)())?;
        let frame = Some((python.PyEval_GetFrame)()).filter(|frame| !frame.is_null());
        let result = frame.map(|frame| {
            let (code, number) =
                ((python.PyFrame_GetCode)(frame), (python.PyFrame_GetLineNumber)(frame));
            let result = look(&Line { python, code, number });
            (python.Py_DecRef)(code);
            result
        });
        (python.PyGILState_Release)(state);
        result
    }
}

impl Line {
    /// The address of the function's code.
    pub fn code(&self) -> usize {
        self.code.addr()
    }

    pub fn number(&self) -> i32 {
        self.number
    }

    /// As in "solver.py:42". The code is kept for good, so that no other gets its address.
    pub fn keep_and_describe(&self) -> Option<String> {
        let python = self.python;
        // SAFETY: the lock is held, and each object is used only if it was made.
        unsafe {
            (python.Py_IncRef)(self.code);
            // An exception that is on its way must stay as it is.
            (python.PyErr_Occurred)().is_null().then_some(())?;
            let name = (python.PyObject_GetAttrString)(self.code, c"co_filename".as_ptr());
            let bytes =
                if name.is_null() { name } else { (python.PyUnicode_EncodeFSDefault)(name) };
            let text = |bytes| {
                CStr::from_ptr((python.PyBytes_AsString)(bytes)).to_string_lossy().into_owned()
            };
            let path = (!bytes.is_null()).then(|| text(bytes));
            [name, bytes].into_iter().for_each(|object| (python.Py_DecRef)(object));
            (python.PyErr_Clear)();
            Some(format!("{}:{}", Path::new(&path?).file_name()?.display(), self.number))
        }
    }
}
