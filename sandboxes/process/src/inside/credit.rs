//! Memory that the budgets have paid for ahead, since asking for each page would take a switch to the server.

use berth_sandbox::Failure;

use crate::wire::MAX_AHEAD_BYTES;

#[derive(Default)]
pub(super) struct Credit {
    left: usize,
    pub spent: usize,
}

impl Credit {
    pub fn new(left: usize) -> Self {
        Self { left, spent: 0 }
    }

    /// `ask` is given what is needed and what more is welcome, and gives what has been paid for.
    pub fn spend(
        &mut self,
        bytes: usize,
        ask: impl FnOnce(usize, usize) -> Result<usize, Failure>,
    ) -> Result<(), Failure> {
        if bytes > self.left {
            self.left += ask(bytes - self.left, self.spent.min(MAX_AHEAD_BYTES))?;
        }
        (self.left, self.spent) = (self.left.saturating_sub(bytes), self.spent + bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use berth_sandbox::ErrorKind;

    use super::*;

    #[test]
    fn it_asks_seldom_and_never_spends_what_was_not_granted() {
        let (mut credit, mut granted, mut asks) = (Credit::new(100), 100, 0);
        while credit.spent < 64 << 20 {
            let grant = |needed, ahead| {
                (granted, asks) = (granted + needed + ahead, asks + 1);
                Ok(needed + ahead)
            };
            credit.spend(64 << 10, grant).unwrap();
            assert!((credit.spent..=credit.spent + MAX_AHEAD_BYTES).contains(&granted));
        }
        assert!(asks < 25, "{asks}");
        let spent = credit.spent;
        assert!(credit.spend(1 << 30, |_, _| Err(ErrorKind::TenantQuota.because("no"))).is_err());
        assert_eq!(credit.spent, spent);
    }
}
