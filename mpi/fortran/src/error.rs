//! Raises an error that has no communicator, as C does.

use crate::entries::facts::{COMM_SELF, COMM_WORLD, ERRORS_ARE_FATAL};
use crate::entries::{Comm, Errhandler};
use crate::handle::Handle;

/// Returns its code, unless the handler ends the job.
#[cold]
pub fn raise(class: i32, text: &str) -> i32 {
    unsafe extern "C" {
        safe fn PMPI_Add_error_code(class: i32, code: &mut i32) -> i32;
        fn PMPI_Add_error_string(code: i32, text: *const u8) -> i32;
        safe fn PMPI_Comm_get_errhandler(comm: Comm, handler: &mut Errhandler) -> i32;
        safe fn PMPI_Errhandler_free(handler: &mut Errhandler) -> i32;
        safe fn PMPI_Comm_call_errhandler(comm: Comm, code: i32) -> i32;
    }
    let text = format!("{text}\0");
    let (mut code, mut handler) = (class, Errhandler::UNSET);
    PMPI_Add_error_code(class, &mut code);
    // SAFETY: the text is terminated.
    unsafe { PMPI_Add_error_string(code, text.as_ptr()) };
    PMPI_Comm_get_errhandler(Comm::from_fortran(COMM_SELF), &mut handler);
    let comm = if handler.to_fortran() == ERRORS_ARE_FATAL { COMM_WORLD } else { COMM_SELF };
    PMPI_Errhandler_free(&mut handler);
    PMPI_Comm_call_errhandler(Comm::from_fortran(comm), code);
    code
}
