//! Gets each line of output to `mpiexec` at once, so that none dies with the process.

use tutti_launch_protocol::LINE_BUFFERED_VARIABLE;

/// It runs as the library is loaded, since programs print before `MPI_Init` too. A program's own
/// `setvbuf` comes later, and so wins.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if std::env::var_os(LINE_BUFFERED_VARIABLE).is_some() {
        tutti_stdio::buffer_stdout_by_line();
    }
}
