//! Prefix reductions, with or without a rank's own operand.

use crate::{Basic, powers, rank_and_size};
use tutti_abi::bcol::{Call, Collective, Ended};

impl Basic {
    /// At each step a rank doubles the run of ranks, ending with itself, that it has combined:
    /// `⌈log p⌉ (α + nβ)`.
    pub async fn scan(&self, call: &Call<'_>) -> Ended {
        self.used.scan_doubling.add(1);
        let ((rank, size), reducer) = (rank_and_size(call), call.reducer());
        let (mut run, inclusive) = (call.send_block(0), call.collective() == Collective::SCAN);
        let theirs = call.scratch(run.len())?;
        let longer = if inclusive { call.receive_block(0) } else { call.scratch(run.len())? };
        if inclusive && rank == 0 {
            longer.copy_from(run);
        }
        for distance in powers(2, size) {
            if rank + distance < size {
                call.send(rank + distance, run);
            }
            if rank < distance {
                continue;
            }
            call.receive(rank - distance, theirs);
            call.wait_all().await?;
            if inclusive || rank + 2 * distance < size {
                reducer.combine(theirs.source(), run, longer);
                run = longer.source();
            }
            match call.receive_block(0) {
                _ if inclusive => {}
                out if distance == 1 => out.copy_from(theirs.source()),
                out => reducer.combine(theirs.source(), out.source(), out),
            }
        }
        Ok(())
    }
}
