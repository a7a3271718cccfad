//! The lengths of arrays that only a communicator knows. A bad one gives none, and C reports it.

use crate::entries::Comm;
use crate::entries::facts::{CART, DIST_GRAPH, GRAPH};
use crate::handle::Handle;
use crate::{Address, read};

unsafe extern "C" {
    safe fn PMPI_Comm_rank(comm: Comm, rank: &mut i32) -> i32;
    safe fn PMPI_Comm_size(comm: Comm, size: &mut i32) -> i32;
    safe fn PMPI_Comm_remote_size(comm: Comm, size: &mut i32) -> i32;
    safe fn PMPI_Comm_test_inter(comm: Comm, flag: &mut i32) -> i32;
    safe fn PMPI_Topo_test(comm: Comm, kind: &mut i32) -> i32;
    safe fn PMPI_Cartdim_get(comm: Comm, dimensions: &mut i32) -> i32;
    safe fn PMPI_Graph_neighbors_count(comm: Comm, rank: i32, count: &mut i32) -> i32;
    safe fn PMPI_Dist_graph_neighbors_count(
        comm: Comm,
        sources: &mut i32,
        destinations: &mut i32,
        weighted: &mut i32,
    ) -> i32;
}

fn ask(comm: Comm, question: extern "C" fn(Comm, &mut i32) -> i32) -> i32 {
    let mut answer = 0;
    question(comm, &mut answer);
    answer
}

pub unsafe fn is_root(root: Address, comm: Address) -> bool {
    // SAFETY: the program's word.
    unsafe { ask(Comm::from_fortran(read(comm)), PMPI_Comm_rank) == read(root) }
}

/// How many ranks this one can send to.
pub unsafe fn peers(comm: Address) -> i32 {
    // SAFETY: the program's word.
    let comm = Comm::from_fortran(unsafe { read(comm) });
    let is_inter = ask(comm, PMPI_Comm_test_inter) != 0;
    ask(comm, if is_inter { PMPI_Comm_remote_size } else { PMPI_Comm_size })
}

pub struct Neighbors {
    pub send: i32,
    pub recv: i32,
}

pub unsafe fn neighbors(comm: Address) -> Neighbors {
    // SAFETY: the program's word.
    let comm = Comm::from_fortran(unsafe { read(comm) });
    let (mut send, mut recv) = (0, 0);
    match ask(comm, PMPI_Topo_test) {
        CART => send = 2 * ask(comm, PMPI_Cartdim_get),
        GRAPH => _ = PMPI_Graph_neighbors_count(comm, ask(comm, PMPI_Comm_rank), &mut send),
        DIST_GRAPH => {
            PMPI_Dist_graph_neighbors_count(comm, &mut recv, &mut send, &mut 0);
            return Neighbors { send, recv };
        }
        _ => {}
    }
    Neighbors { send, recv: send }
}
