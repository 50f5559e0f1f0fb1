//! The witnesses that queued proofs get as they go into a swap, in the form that their mint takes.

use cashu::{BlindedMessage, Proof, SecretKey, SigFlag, SwapRequest, Witness};
use earnest_mints::Dialect;

use super::pass::Candidate;
use crate::batch::Plan;
use crate::mint::Mint;
use crate::{Error, Result};

/// The preimage that Nutshell up to 0.18 wants in an HTLC's refund. It refuses an empty one, and 0.19 and 0.20 refuse this.
const OLDER_REFUND_PREIMAGE: [u8; 32] = [0; 32];

/// Which form of a witness a swap tries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WitnessForm {
    /// The one that the mint's software is known to take.
    Likelier,
    /// The other one, after the mint has refused the first.
    Other,
}

impl WitnessForm {
    fn given(self, likelier: Dialect) -> Dialect {
        match self {
            Self::Likelier => likelier,
            Self::Other => likelier.other(),
        }
    }
}

/// Whether mints differ in the witness that they want for any of these proofs.
pub fn has_two_forms(candidates: &[Candidate]) -> bool {
    let inputs = inputs(candidates);
    inputs.iter().any(is_htlc_refund) || (needs_our_signature(candidates) && signs_all(&inputs))
}

/// The candidates as the inputs of a swap for the plan's outputs.
pub fn signed_inputs(candidates: &[Candidate], plan: &Plan, mint: &Mint, form: WitnessForm) -> Result<Vec<Proof>> {
    let features = mint.profile.features();
    let mut inputs = inputs(candidates);
    if form.given(features.htlc_refund()) == Dialect::Older {
        for refund in inputs.iter_mut().filter(|input| is_htlc_refund(input)) {
            refund.add_preimage(hex::encode(OLDER_REFUND_PREIMAGE));
        }
    }
    if !needs_our_signature(candidates) {
        return Ok(inputs);
    }
    let key = mint.wallet.receiving_secret();
    if signs_all(&inputs) {
        return sign_all(inputs, plan.messages(), key.clone(), form.given(features.sig_all()));
    }
    for (input, candidate) in inputs.iter_mut().zip(candidates) {
        if candidate.incoming.needs_our_signature {
            input.sign_p2pk(key.clone()).map_err(|_| Error::MissingKey)?;
        }
    }
    Ok(inputs)
}

/// Puts one signature on the whole swap into the first input's witness.
fn sign_all(mut inputs: Vec<Proof>, outputs: Vec<BlindedMessage>, key: SecretKey, form: Dialect) -> Result<Vec<Proof>> {
    if form == Dialect::Current {
        let mut request = SwapRequest::new(inputs, outputs);
        request.sign_sig_all(key).map_err(|_| Error::MissingKey)?;
        return Ok(request.inputs().clone());
    }
    // The older message leaves out the inputs' signatures and the outputs' amounts.
    let secrets = inputs.iter().map(|input| input.secret.to_string());
    let message: String = secrets.chain(outputs.iter().map(|output| output.blinded_secret.to_hex())).collect();
    let signature = key.sign(message.as_bytes()).map_err(|_| Error::MissingKey)?;
    let witness = inputs[0].witness.get_or_insert(Witness::P2PKWitness(Default::default()));
    witness.add_signatures(vec![signature.to_string()]);
    Ok(inputs)
}

fn inputs(candidates: &[Candidate]) -> Vec<Proof> {
    candidates.iter().map(|one| Proof { dleq: None, ..one.incoming.proof.into_proof(&one.keyset.id) }).collect()
}

fn is_htlc_refund(input: &Proof) -> bool {
    matches!(&input.witness, Some(Witness::HTLCWitness(witness)) if witness.preimage.is_empty())
}

fn needs_our_signature(candidates: &[Candidate]) -> bool {
    candidates.iter().any(|candidate| candidate.incoming.needs_our_signature)
}

fn signs_all(inputs: &[Proof]) -> bool {
    cashu::nut11::enforce_sig_flag(inputs.to_vec()).sig_flag == SigFlag::SigAll
}
