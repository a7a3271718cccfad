//! The core's counters may be touched only under its lock, so the executor keeps a tally apart.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Count(AtomicUsize);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }
}

macro_rules! tallied {
    ($($name:ident: $help:literal,)*) => {
        tutti_abi::counters! {
            pub struct Counters {$($name: $help,)*}
        }

        #[derive(Default)]
        pub struct Tally {$(pub $name: Count,)*}

        impl Counters {
            pub fn absorb(&self, tally: &Tally) {
                $(self.$name.add(tally.$name.0.swap(0, Relaxed));)*
            }
        }
    };
}

tallied! {
    teams: "Teams connected",
    collectives: "Collectives carried out",
    overlapped: "Collectives that were handed over before an earlier one was released",
    pipelined: "Collectives that were cut into pieces",
    fragments: "Fragments posted",
    free_list_growths: "Batches of fragments made",
    pended_for_credits: "Times that the pending list waited for credits",
    pended_for_fragments: "Times that the pending list waited for a free fragment",
    held_for_order: "Fragments that were complete on the network before an earlier one",
    send_tasks: "Send tasks run",
    wait_tasks: "Wait tasks run",
    reduce_tasks: "Reduce tasks run",
    bytes_sent: "Bytes of data sent",
    sleeps: "Times that the executor slept until a completion",
}
