tutti_abi::params! {
    pub struct Params {
        /// How a message above the transport's eager limit is moved, where the transport can reach
        /// the peer's memory: the receiver `get`s it, the sender `put`s it, each moves half
        /// (`split`), or it is cut into pieces to `send`. `auto` gets, but over shared memory it
        /// sends unless there are more ranks than cores. With `get`, a long message arrives while its
        /// sender computes.
        rendezvous: Choice = "auto", choices "auto=0,send=1,put=2,get=3,split=4";

        /// Memory kept for messages that come before their receives. More saves allocations after
        /// a burst.
        spare_bytes: Bytes = "4m";
    }
}
