//! What the gate uses of the kernel's BPF interface. The numbers are those of `linux/bpf.h`.
//!
//! A call to a small address is a call to the helper with that number. The kernel's verifier checks every
//! pointer that a helper is given, and refuses to load a program with a bad one.

use core::marker::PhantomData;
use core::mem::transmute;

/// `TCX_NEXT`: the device's other programs have their say.
pub const NEXT_PROGRAM: i32 = -1;

macro_rules! helper {
    ($number:literal, fn($($type:ty),*) -> $result:ty) => {
        // SAFETY: the helper with this number has this signature.
        unsafe { transmute::<usize, extern "C" fn($($type),*) -> $result>($number) }
    };
}

/// The first fields of `__sk_buff`.
#[repr(C)]
pub struct Packet {
    unused: [u32; 4],
    protocol: u32,
    also_unused: [u32; 4],
    ingress_ifindex: u32,
}

/// `bpf_map_def`, from which the loader makes the map.
#[repr(C)]
pub struct Map<K, V>([u32; 5], PhantomData<(K, V)>);

#[inline(always)]
pub fn boot_time() -> u64 {
    helper!(125, fn() -> u64)()
}

/// No device has the index 0. The kernel frees the packet, and tells its sender that it was sent.
#[inline(always)]
pub fn redirect_to_nowhere() -> i32 {
    helper!(23, fn(u32, u64) -> i32)(0, 0)
}

impl Packet {
    #[inline(always)]
    pub fn ether_type(&self) -> u16 {
        // SAFETY: the field is there. The read is volatile because the kernel allows it only whole.
        u16::from_be(unsafe { core::ptr::read_volatile(&self.protocol) } as u16)
    }

    /// Whether the packet came in on another device, as a pod's does.
    #[inline(always)]
    pub fn is_forwarded(&self) -> bool {
        self.ingress_ifindex != 0
    }

    /// The cookie of the packet's socket, or 0.
    #[inline(always)]
    pub fn socket(&self) -> u64 {
        helper!(46, fn(&Self) -> u64)(self)
    }

    /// The offset counts from the IP header.
    #[inline(always)]
    pub fn copy(&self, offset: u32, to: &mut [u8]) -> Option<()> {
        let load = helper!(68, fn(&Self, u32, *mut u8, u32, u32) -> i64);
        (load(self, offset, to.as_mut_ptr(), to.len() as u32, 1) == 0).then_some(())
    }

    #[inline(always)]
    pub fn read<const N: usize>(&self, offset: u32) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.copy(offset, &mut bytes).map(|()| bytes)
    }
}

impl<K, V: Copy> Map<K, V> {
    pub const fn hash(entries: u32) -> Self {
        Self::new(1, entries)
    }

    pub const fn array(entries: u32) -> Self {
        Self::new(2, entries)
    }

    pub const fn least_recently_used(entries: u32) -> Self {
        Self::new(9, entries)
    }

    const fn new(kind: u32, entries: u32) -> Self {
        Self([kind, size_of::<K>() as u32, size_of::<V>() as u32, entries, 0], PhantomData)
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<V> {
        let value = helper!(1, fn(&Self, &K) -> *const V)(self, key);
        // SAFETY: the helper returns null, or a value of the size that the map was made with.
        unsafe { value.as_ref() }.copied()
    }

    #[inline(always)]
    pub fn set(&self, key: K, value: V) {
        helper!(2, fn(&Self, &K, &V, u64) -> i64)(self, &key, &value, 0);
    }
}
