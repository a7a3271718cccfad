tutti_abi::params! {
    pub struct Params {
        /// Longest message to oneself that is buffered. A longer one waits for its receive and is
        /// then copied once, so a program that sends it with a blocking call never gets further.
        eager_limit: Bytes = "16k", max "1g";
    }
}
