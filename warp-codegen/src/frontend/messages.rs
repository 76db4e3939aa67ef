//! Panics and prints.

use wp_native::scratch::MAX_DETAILS;

use super::Witness;
use super::elaborate::{Elaborator, Flow, Stop};
use super::syntax::Message;
use super::value::Val;
use crate::ir::{Fault, Value};

impl Elaborator {
    /// The number of the message's format in the signature, and its values.
    fn formatted(&mut self, message: &Message) -> Flow<(usize, Vec<Value>)> {
        let mut scalars = Vec::new();
        for value in self.exprs(&message.values)? {
            self.referent(value)?.collect_scalars(&mut scalars);
        }
        self.at(message.line);
        let Witness::Format(format) = self.witness(message.format) else {
            return self.refuse(message.format);
        };
        let format = format.clone();
        let formats = &mut std::sync::Arc::make_mut(&mut self.build.signature).formats;
        formats.push(format);
        Ok((formats.len() - 1, scalars))
    }

    /// No thread goes on from here, so what follows needs no guard.
    pub fn panic(&mut self, message: &Message) -> Flow<Stop> {
        let never = self.build.bool(false);
        match (self.formatted(message)?, self.witness(message.text)) {
            ((format, values), _) if values.len() <= MAX_DETAILS => {
                self.build.check(never, Fault::Formatted(format), values)
            }
            (_, &Witness::Text(text)) => self.require(never, text),
            _ => return self.refuse(message.text),
        }
        Ok(Stop::Jumped)
    }

    pub fn print(&mut self, message: &Message) -> Flow<Val> {
        let (format, values) = self.formatted(message)?;
        self.build.print(format, values);
        Ok(Val::unit())
    }
}
