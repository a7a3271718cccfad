tutti_abi::params! {
    pub struct Params {
        /// How a message above the transport's eager limit is moved, where the transport can reach
        /// the peer's memory: the receiver `get`s it, the sender `put`s it, each moves half
        /// (`split`), or it is cut into pieces to `send`. `auto` gets, but over shared memory it
        /// sends or splits unless there are more ranks than cores or the sender is computing.
        rendezvous: Choice = "auto", choices "auto=0,send=1,put=2,get=3,split=4";

        /// `auto` splits a message over shared memory if its length, times the number of long sends
        /// under way, comes to this. 0 means 1m on Intel's processors, on which the kernel copies
        /// quickly, and never on others.
        split_min: Bytes = "0";

        /// Long messages that come in pieces are written past the caches when this many bytes of them are
        /// being received at once. 0 means 16m from Zen 5 on, and never on other processors.
        streaming_min: Bytes = "0";

        /// Longest message whose pieces go last to first within a host. Most programs write and read
        /// a buffer first to last, so its end is what the sender's caches hold, and its start is what the
        /// receiver wants in its own. 0 means never.
        backwards_max: Bytes = "8m";

        /// Fruitless polls, of some 30 ns each, after which a receiver over shared memory copies a long
        /// message by itself, if its sender has not come back to wait for it. 0 means never.
        sender_patience: Count = "256";

        /// Most memory for messages that have come before their receives. Beyond it their payloads
        /// stay with their senders, whose sends wait for room or for the receive.
        unexpected_limit: Bytes = "128m", min "64k", level "2";

        /// How long senders wait for a rank that is at unexpected_limit, and in MPI, before it takes
        /// more. That keeps a program that relies on buffering from a deadlock.
        unexpected_patience: Duration = "2s";

        /// Memory kept for messages that come before their receives. More saves allocations after
        /// a burst.
        spare_bytes: Bytes = "4m";

        /// The number of the first packet to each peer. Numbers wrap at 16m, so one just below that
        /// tests the wrap.
        first_packet_number: Count = "0", max "16777215", level "9", agreed_by "peers";
    }
}
