//! Reduction to a root.

use crate::Basic;
use crate::hypercube::Corner;
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    pub async fn reduce(&self, call: &Call<'_>) -> Ended {
        let (operand, is_root) = (call.send_block(0), call.team().rank() == call.root());
        let out = if is_root { call.receive_block(0) } else { call.scratch(operand.len())? };
        let whole = operand.len() <= self.params.reduce_tree_limit || call.team().size() == 2;
        if whole { self.used.reduce_tree } else { self.used.reduce_halving }.add(1);
        call.choose_algorithm(if whole { 1 } else { 2 });
        let mut corner = Corner::new(call, operand, out)?;
        match corner.enter().await? {
            Some(_) => Ok(()),
            None if whole => tree(call, corner).await,
            None => halving(call, corner).await,
        }
    }
}

/// A binomial tree: `log p (α + nβ)`.
async fn tree<'a>(call: &Call<'a>, mut corner: Corner<'_, 'a>) -> Ended {
    for edge in corner.edges() {
        if corner.leads_to_root(edge) {
            call.send(corner.across(edge), corner.partial);
            break;
        }
        corner.absorb(corner.across(edge), None).await?;
    }
    Ok(())
}

/// Recursive halving, and then a binomial gather (Rabenseifner): `2α log p + 2nβ`.
async fn halving<'a>(call: &Call<'a>, mut corner: Corner<'_, 'a>) -> Ended {
    corner.halve().await?;
    for edge in corner.edges().rev() {
        if corner.leads_to_root(edge) {
            call.wait_all().await?;
            call.send(corner.across(edge), corner.share(corner.leaf, edge));
            break;
        }
        call.receive(corner.across(edge), corner.share(corner.leaf ^ edge, edge));
    }
    Ok(())
}
