use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let next = world.process_at_rank((world.rank() + 1) % world.size());
    let sent = [world.rank(); 3];
    let (received, status) = mpi::request::scope(|scope| {
        let _sending = mpi::request::WaitGuard::from(next.immediate_send(scope, &sent[..]));
        world.any_process().receive_vec::<i32>()
    });
    assert_eq!(received, [status.source_rank(); 3]);
    let mut ranks = 0;
    world.duplicate().all_reduce_into(&1, &mut ranks, SystemOperation::sum());
    println!("{ranks} ranks on {}", mpi::environment::library_version().unwrap());
}
