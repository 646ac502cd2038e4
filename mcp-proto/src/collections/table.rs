use super::Shrink;

/// Values under keys that the table hands out. A key whose value was removed finds nothing.
#[derive(Debug)]
pub(crate) struct Table<T> {
    slots: Vec<Option<(u32, T)>>,
    free: Vec<u32>,
    serial: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub(crate) serial: u32,
    index: u32,
}

impl<T> Table<T> {
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> Slot {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.serial = self.serial.wrapping_add(1);
        self.slots[index as usize] = Some((self.serial, value));
        Slot { serial: self.serial, index }
    }

    pub(crate) fn get(&self, slot: Slot) -> Option<&T> {
        let (serial, value) = self.slots.get(slot.index as usize)?.as_ref()?;
        (*serial == slot.serial).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, slot: Slot) -> Option<&mut T> {
        let (serial, value) = self.slots.get_mut(slot.index as usize)?.as_mut()?;
        (*serial == slot.serial).then_some(value)
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) -> Option<T> {
        let entry = self.slots.get_mut(slot.index as usize)?;
        let (_, value) = entry.take_if(|(serial, _)| *serial == slot.serial)?;
        self.free.push(slot.index);
        Some(value)
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten().map(|(_, value)| value)
    }

    /// The keys of the values that `wanted` accepts, oldest first.
    pub(crate) fn find(&self, wanted: impl Fn(&T) -> bool) -> Vec<Slot> {
        let found = self.slots.iter().zip(0..).filter_map(|(entry, index)| {
            let (serial, value) = entry.as_ref()?;
            wanted(value).then_some(Slot { serial: *serial, index })
        });
        let mut found = found.collect::<Vec<_>>();
        found.sort_unstable();
        found
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), serial: 0 }
    }
}

impl<T> Shrink for Table<T> {
    fn shrink(&mut self) {
        if self.len() == 0 {
            *self = Self { serial: self.serial, ..Self::default() };
        }
    }
}
