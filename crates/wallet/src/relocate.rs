//! Following a mint to a new URL.
//!
//! All that the wallet holds is renamed. The old URL goes on standing for the new one, since tokens and open bounties
//! still name it.

use std::collections::HashMap;

use cashu::{Id, MintUrl, Proof};
use earnest_net::Source;

use crate::batch::{BlindedOutput, NUT_DLEQ};
use crate::mint::{Mint, MintClient, base64_id};
use crate::store::Holding;
use crate::{Error, Kind, Profile, Result, State, Wallet};

impl Wallet {
    /// The URL at which the mint that was at this one is now, which is the same unless it has been relocated.
    pub fn current_url(&self, url: &MintUrl) -> Result<MintUrl> {
        self.store.read(|db| db.current_url(url))
    }

    /// Another trusted mint at which the wallet holds proofs of a keyset that this one lists too. It is the same mint if
    /// [`Self::relocate`] succeeds. Makes no request.
    pub fn mint_with_the_same_keys(&self, url: &MintUrl) -> Result<Option<MintUrl>> {
        let Mint { url, profile, .. } = Mint::cached(self, url)?;
        self.store.read(|db| {
            for other in db.mints()?.into_iter().filter(|other| *other != url) {
                if db.keysets_held(&other)?.into_iter().any(|id| profile.keyset(id).is_some()) {
                    return Ok(Some(other));
                }
            }
            Ok(None)
        })
    }

    /// Points the wallet at a trusted mint's new URL, and trusts that. The server there has to have the same keys.
    pub async fn relocate(&self, old: &MintUrl, new: &MintUrl) -> Result<()> {
        let old = Mint::cached(self, old)?.url;
        if old == *new {
            return Err(Error::SameMint);
        }
        // In one order, so that two relocations cannot wait for each other.
        let _first_lock = self.lock_url(std::cmp::min(&old, new)).await?;
        let _second_lock = self.lock_url(std::cmp::max(&old, new)).await?;
        let mut mint = Mint::cached(self, &old)?;
        let profile = self.profile_of_new_mint(new).await?;
        mint.client = MintClient::new(self, new, Source::Configured)?;
        mint.check_is_the_same(&profile).await?;
        self.store.write(|db| {
            db.rename_mint(&old, new)?;
            db.set_profile(new, &profile)?;
            // A payee needs a token that names the new URL.
            for send in db.operations_at(new, State::Pending)?.into_iter().filter(|one| one.kind == Kind::Send) {
                let token = send.token_of(db.proofs_held(new, Holding::Sent(send.id))?).encode();
                db.change_operation(send.id, |send| send.details.tokens = vec![token])?;
            }
            Ok(())
        })
    }
}

impl Mint<'_> {
    /// Checks that the client's server, which has this profile, is the mint that the wallet knows.
    async fn check_is_the_same(&mut self, profile: &Profile) -> Result<()> {
        let mut keysets = self.store.read(|db| db.keysets_held(&self.url))?;
        if keysets.iter().any(|id| profile.keyset(*id).is_none()) {
            return Err(Error::AnotherMint("it lacks keys that have signed this wallet's money"));
        }
        if keysets.is_empty() {
            keysets.extend(self.profile.keysets.iter().map(|known| known.id).find(|id| profile.keyset(*id).is_some()));
        }
        if keysets.is_empty() {
            return Err(Error::AnotherMint("it has none of the same keysets"));
        }
        for id in keysets {
            let served = self.client.keyset(id).await?;
            if *self.keys(id).await? != served.keys {
                return Err(Error::AnotherMint("its keys differ"));
            }
        }
        // Anyone can serve a mint's public keys, and would then be handed our proofs. Only the mint has its signatures.
        let has_signed = match self.output_of_a_held_proof()? {
            Some((output, held)) => self.restores(&output, &held).await?,
            None if self.profile.nuts.contains(&NUT_DLEQ)
                && self.store.read(|db| db.has_been_issued_to(&self.url))? =>
            {
                self.proves_an_earlier_signature().await?
            }
            None => return Ok(()),
        };
        if !has_signed {
            return Err(Error::AnotherMint("it shows the same public keys, but has not signed this wallet's proofs"));
        }
        Ok(())
    }

    /// Whether the server gives the signature that a proof was made of.
    async fn restores(&mut self, output: &BlindedOutput, held: &Proof) -> Result<bool> {
        let keys = self.keys(held.keyset_id).await?;
        let signed = self.client.restore(&[output.message(held.keyset_id)]).await?;
        let restored = signed.get(&output.blinded).and_then(|one| output.unblind(one, held.keyset_id, &keys).ok());
        Ok(restored.is_some_and(|proof| proof.c == held.c))
    }

    /// Whether the server gives a signature with a good DLEQ proof on one of the latest outputs of some keyset.
    async fn proves_an_earlier_signature(&mut self) -> Result<bool> {
        let keysets: Vec<_> = self.profile.keysets.iter().map(|keyset| keyset.id).filter(is_derived).collect();
        for keyset in keysets {
            let next = self.store.write(|db| db.next_counter(keyset))?;
            let counters = (0..next).rev().take(self.profile.max_array_length);
            let outputs: Vec<_> =
                counters.map(|counter| BlindedOutput::derived(&self.wallet.seed, keyset, counter)).collect();
            if outputs.is_empty() {
                continue;
            }
            let signed =
                self.client.restore(&Vec::from_iter(outputs.iter().map(|output| output.message(keyset)))).await?;
            let keys = self.keys(keyset).await?;
            let mut proofs =
                outputs.iter().filter_map(|output| output.unblind(signed.get(&output.blinded)?, keyset, &keys).ok());
            if proofs.any(|proof| proof.dleq.is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One spendable proof, with the blinded output that it was issued for.
    fn output_of_a_held_proof(&self) -> Result<Option<(BlindedOutput, Proof)>> {
        let proofs = self.store.read(|db| db.proofs_held(&self.url, Holding::Spendable))?;
        let Some(keyset) = proofs.iter().rev().map(|proof| proof.keyset_id).find(is_derived) else { return Ok(None) };
        let mut by_secret: HashMap<_, _> = proofs.into_iter().map(|proof| (proof.secret.clone(), proof)).collect();
        for counter in (0..self.store.write(|db| db.next_counter(keyset))?).rev() {
            let output = BlindedOutput::derived(&self.wallet.seed, keyset, counter);
            if let Some(proof) = by_secret.remove(&output.secret) {
                return Ok(Some((output, proof)));
            }
        }
        Ok(None)
    }
}

/// NUT-13 derives no outputs in a keyset with a base64 id.
fn is_derived(keyset: &Id) -> bool {
    base64_id::original(&keyset.to_bytes()).is_none()
}
