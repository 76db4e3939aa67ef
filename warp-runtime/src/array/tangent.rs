//! Giving arrays tangents, and taking them back.

use std::sync::Arc;

use super::RawArray;
use crate::error::Result;
use crate::lineage::{Session, Tangent, too_deep};

impl RawArray {
    /// Its tangent, unless that is zero.
    pub fn tangent(&self) -> Option<Self> {
        let Tangent { buffer, lineage, .. } = self.lineage.live_tangent()?.clone();
        Some(Self { buffer, lineage, shape: self.shape.clone(), view: self.view.clone() })
    }

    /// Removes its tangent, which must be that of `session` if it has one, and returns it.
    pub fn take_tangent(&mut self, session: &Arc<Session>) -> Result<Option<Self>> {
        if self
            .lineage
            .live_tangent()
            .is_some_and(|tangent| !Arc::ptr_eq(&tangent.session, session))
        {
            return Err(too_deep());
        }
        let tangent = self.tangent();
        self.lineage.tangent = None;
        Ok(tangent)
    }

    /// The same for a result of `session`, which fails if it depends on the inputs in a way that its
    /// tangent lacks.
    pub fn take_final_tangent(&mut self, session: &Arc<Session>) -> Result<Option<Self>> {
        session.refuse_gaps(&self.lineage)?;
        self.take_tangent(session)
    }

    /// Gives it a tangent, unless either has one already.
    ///
    /// # Safety
    ///
    /// The two have one element type.
    pub unsafe fn set_tangent(&mut self, session: &Arc<Session>, tangent: Self) -> Result<()> {
        if [&*self, &tangent].iter().any(|array| array.lineage.live_tangent().is_some()) {
            return Err(too_deep());
        }
        assert!(
            self.shape == tangent.shape
                && self.layout() == tangent.layout()
                && self.storage_len() == tangent.storage_len()
        );
        let Self { buffer, lineage, .. } = tangent.to(self.device())?;
        self.lineage.tangent =
            Some(Box::new(Tangent { session: session.clone(), buffer, lineage }));
        Ok(())
    }
}
