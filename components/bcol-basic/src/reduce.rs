//! Reduction to a root.

use crate::Basic;
use crate::choice::Algorithm;
use crate::hypercube::Hypercube;
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    pub async fn reduce(&self, call: &Call<'_>) -> Ended {
        let (operand, is_root) = (call.send_block(0), call.team().rank() == call.root());
        let out = if is_root { call.receive_block(0) } else { call.scratch(operand.len())? };
        let whole = self.choose(call, operand.len()) == Algorithm::Tree;
        if whole { self.used.reduce_tree } else { self.used.reduce_halving }.add(1);
        call.choose_algorithm(if whole { 1 } else { 2 });
        let mut cube = Hypercube::new(call, operand, out)?;
        match cube.enter().await? {
            Some(_) => Ok(()),
            None if whole => tree(call, cube).await,
            None => halving(call, cube).await,
        }
    }
}

/// A binomial tree: `log p (α + nβ)`.
async fn tree<'a>(call: &Call<'a>, mut cube: Hypercube<'_, 'a>) -> Ended {
    for edge in cube.edges() {
        if cube.leads_to_root(edge) {
            call.send(cube.neighbor(edge), cube.partial);
            break;
        }
        cube.absorb(cube.neighbor(edge), None).await?;
    }
    Ok(())
}

/// Recursive halving, and then a binomial gather (Rabenseifner): `2α log p + 2nβ`.
async fn halving<'a>(call: &Call<'a>, mut cube: Hypercube<'_, 'a>) -> Ended {
    cube.halve().await?;
    for edge in cube.edges().rev() {
        if cube.leads_to_root(edge) {
            call.wait_all().await?;
            call.send(cube.neighbor(edge), cube.slice_of(cube.leaf, edge));
            break;
        }
        call.receive(cube.neighbor(edge), cube.slice_of(cube.leaf ^ edge, edge));
    }
    Ok(())
}
