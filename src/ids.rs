//! The names by which a host refers to what an engine holds.

/// A place in a slab, and which of its successive items is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle {
    pub index: u32,
    pub generation: u32,
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It means something only to the engine that gave it out, and is never mistaken for a later one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) Handle);

        impl $name {
            /// The id as a number, to carry it across a language boundary. The low half is a small index.
            #[doc(hidden)]
            pub const fn to_bits(self) -> u64 {
                (self.0.generation as u64) << 32 | self.0.index as u64
            }

            /// The reverse of [`to_bits`](Self::to_bits).
            #[doc(hidden)]
            pub const fn from_bits(bits: u64) -> Self {
                Self(Handle { index: bits as u32, generation: (bits >> 32) as u32 })
            }
        }
    };
}

id! {
    /// Names a limiter: a lone one or a chain.
    LimiterId
}
id! {
    /// Names one limit, which lives for as long as any limiter has it as a member.
    MemberId
}
id! {
    /// Names a request that has no answer yet.
    TicketId
}
