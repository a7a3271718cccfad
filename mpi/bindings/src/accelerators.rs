//! Tutti reaches only memory that the CPU can.

use tutti_engine::{Engine, Result};

pub fn is_supported() -> bool {
    false
}

pub fn supports(_: &Engine, _kind: i32) -> Result<bool> {
    Ok(is_supported())
}
