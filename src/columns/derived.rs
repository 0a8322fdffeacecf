//! What is worked out about a growing list when a query first needs it, and extended when a later one does.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

pub trait Extent: Clone + Default {
    /// How many items of the list it covers.
    fn covered(&self) -> usize;

    fn bytes(&self) -> usize;
}

#[derive(Default)]
pub struct Derived<T> {
    value: Mutex<Arc<T>>,
    /// Apart from the value, so that weighing never waits for the work.
    bytes: AtomicUsize,
}

impl<T: Extent> Derived<T> {
    /// The value for a list of `length` items. `extend` is called if it covers fewer; other callers wait for that.
    pub fn covering<E>(&self, length: usize, extend: impl FnOnce(&mut T) -> Result<(), E>) -> Result<Arc<T>, E> {
        let mut value = self.value.lock();
        if value.covered() < length {
            extend(Arc::make_mut(&mut value))?;
            self.bytes.store(value.bytes(), Ordering::Relaxed);
        }
        Ok(value.clone())
    }

    /// Like [`Self::covering`], for work that is about one scan and so needs no budget.
    pub fn extended(&self, length: usize, extend: impl FnOnce(&mut T)) -> Arc<T> {
        let Ok(value) = self.covering(length, |value| {
            extend(value);
            Ok::<_, Infallible>(())
        });
        value
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }
}

impl<T: Extent> Clone for Derived<T> {
    /// It waits for a value that is being worked out. Under steady writes, every copy would otherwise start again.
    fn clone(&self) -> Self {
        let value = self.value.lock().clone();
        Self { bytes: value.bytes().into(), value: Mutex::new(value) }
    }
}
