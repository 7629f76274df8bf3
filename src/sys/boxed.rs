//! A box for large values with many parts.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// A `Box` whose content is dropped by one function. The compiler writes the code that drops a plain
/// one again in each part of the crate that uses it, which adds 12 KiB to a program.
#[derive(Debug)]
pub(crate) struct Boxed<T>(ManuallyDrop<Box<T>>);

impl<T> Boxed<T> {
    #[inline(never)]
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Box::new(value)))
    }

    pub fn into_inner(self) -> T {
        // SAFETY: `self` is not dropped, so this is the box's last use.
        *unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> Drop for Boxed<T> {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: this is the box's last use.
        unsafe { ManuallyDrop::drop(&mut self.0) }
    }
}

impl<T: Clone> Clone for Boxed<T> {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Boxed<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
