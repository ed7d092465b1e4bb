//! The key by which an outside service recognises a repeated call.

use sha2::{Digest, Sha256};

use super::Context;

impl Context {
    /// A key of 32 hexadecimal digits for an outside call with this content, such as its body.
    ///
    /// It is the same for every retry of the task. It differs for other content, for a rerun after a
    /// success, and for any other task, even one that reuses this id after a restore.
    pub fn idempotency_key(&self, content: impl AsRef<[u8]>) -> String {
        let claim = &self.0.claim;
        let mut hash = Sha256::new();
        for number in [self.0.services.installation, self.id(), claim.successes.into()] {
            hash.update(number.to_be_bytes());
        }
        // Tasks of format 1 have no salt, and must keep their keys.
        if claim.key_salt != 0 {
            hash.update(claim.key_salt.to_be_bytes());
        }
        let hash = hash.chain_update(content).finalize();
        let half = hash.first_chunk().expect("SHA-256 has 32 bytes");
        format!("{:032x}", u128::from_be_bytes(*half))
    }
}
