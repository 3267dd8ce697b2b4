//! FF1 of NIST SP 800-38G, for decimal numbers of up to 38 digits.
//!
//! At those widths each half of a number fits 64 bits, and a round's MAC has only one block that
//! depends on the number. The blocks before it are worked in once, so a round costs one AES block.

use aes::cipher::consts::U16;
use aes::cipher::{
    BlockCipherEncBackend, BlockCipherEncClosure, BlockCipherEncrypt, BlockSizeUser, KeyInit,
};
use aes::{Aes128Enc, Aes192Enc, Aes256Enc, Block};

const RADIX: u8 = 10;
const ROUNDS: u8 = 10;
const BLOCK_BYTES: usize = 16;

/// AES with a key of any length.
pub(super) enum Cipher {
    Aes128(Box<Aes128Enc>),
    Aes192(Box<Aes192Enc>),
    Aes256(Box<Aes256Enc>),
}

impl Cipher {
    /// `None` unless the key has 16, 24 or 32 bytes.
    pub fn new(key: &[u8]) -> Option<Self> {
        Some(match key.len() {
            16 => Self::Aes128(Box::new(KeyInit::new_from_slice(key).ok()?)),
            24 => Self::Aes192(Box::new(KeyInit::new_from_slice(key).ok()?)),
            _ => Self::Aes256(Box::new(KeyInit::new_from_slice(key).ok()?)),
        })
    }

    fn encrypt(&self, block: u128) -> u128 {
        let mut block = Block::from(block.to_be_bytes());
        match self {
            Self::Aes128(aes) => aes.encrypt_block(&mut block),
            Self::Aes192(aes) => aes.encrypt_block(&mut block),
            Self::Aes256(aes) => aes.encrypt_block(&mut block),
        }
        u128::from_be_bytes(block.into())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Hide,
    Reveal,
}

/// All that follows from a key, a width and a tweak. It is as secret as the key.
pub(super) struct Ff1 {
    /// How many values the high half has, and the low half, which takes an odd digit.
    moduli: [u64; 2],
    /// The bytes that a half takes in a round's input. The standard calls this `b`.
    half_bytes: usize,
    /// The bytes of a round's output that are used, or `d`.
    output_bytes: usize,
    /// The input to a round's last AES block, with zeros for the round's number and the half.
    last_block: u128,
}

impl Ff1 {
    pub fn new(cipher: &Cipher, digits: u32, tweak: &[u8]) -> Self {
        let moduli = [digits / 2, digits.div_ceil(2)].map(|half| u64::from(RADIX).pow(half));
        let half_bytes = moduli[1].ilog2() as usize / 8 + 1;
        let mut input = vec![1, 2, 1, 0, 0, RADIX, ROUNDS, (digits / 2) as u8];
        input.extend(digits.to_be_bytes());
        input.extend((tweak.len() as u32).to_be_bytes());
        input.extend(tweak);
        input.resize((input.len() + 1 + half_bytes).next_multiple_of(BLOCK_BYTES), 0);
        let blocks = input.as_chunks::<BLOCK_BYTES>().0.iter().map(|it| u128::from_be_bytes(*it));
        let last_block = blocks.reduce(|chained, block| cipher.encrypt(chained) ^ block);
        let last_block = last_block.expect("the header is a block");
        Self { moduli, half_bytes, output_bytes: half_bytes.next_multiple_of(4) + 4, last_block }
    }

    /// How many numbers have its width.
    pub fn values(&self) -> u128 {
        u128::from(self.moduli[0]) * u128::from(self.moduli[1])
    }

    /// Encrypts or decrypts `number`, which must fit the width. `cipher` is the one it was made with.
    pub fn run(&self, cipher: &Cipher, direction: Direction, mut number: u128) -> u128 {
        let rounds = Rounds { ff1: self, direction, number: &mut number };
        match cipher {
            Cipher::Aes128(aes) => aes.encrypt_with_backend(rounds),
            Cipher::Aes192(aes) => aes.encrypt_with_backend(rounds),
            Cipher::Aes256(aes) => aes.encrypt_with_backend(rounds),
        }
        number
    }
}

/// All ten rounds as one piece of work, so that AES picks its instructions and loads its keys once.
struct Rounds<'a> {
    ff1: &'a Ff1,
    direction: Direction,
    number: &'a mut u128,
}

impl BlockSizeUser for Rounds<'_> {
    type BlockSize = U16;
}

impl BlockCipherEncClosure for Rounds<'_> {
    #[inline(always)]
    fn call<B: BlockCipherEncBackend<BlockSize = U16>>(self, aes: &B) {
        let Ff1 { moduli, half_bytes, output_bytes, last_block } = *self.ff1;
        let moduli = moduli.map(u128::from);
        let mut halves = [*self.number / moduli[1], *self.number % moduli[1]];
        for step in 0..ROUNDS {
            let round = match self.direction {
                Direction::Hide => step,
                Direction::Reveal => ROUNDS - 1 - step,
            };
            // The standard swaps the halves after each round. Here they take turns in place.
            let changed = usize::from(round % 2);
            let input = last_block ^ (u128::from(round) << (8 * half_bytes)) ^ halves[1 - changed];
            let mut block = Block::from(input.to_be_bytes());
            aes.encrypt_block_inplace(&mut block);
            let output = u128::from_be_bytes(block.into()) >> (8 * (BLOCK_BYTES - output_bytes));
            let (half, modulus) = (halves[changed], moduli[changed]);
            halves[changed] = match self.direction {
                Direction::Hide => (half + output) % modulus,
                Direction::Reveal => (half + modulus - output % modulus) % modulus,
            };
        }
        *self.number = halves[0] * moduli[1] + halves[1];
    }
}
