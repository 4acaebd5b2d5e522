//! A set of indices that finds its next member quickly, however sparse it has become.

use super::Paged;

#[derive(Default)]
pub(crate) struct Bits {
    words: Paged<u64>,
    /// A bit for each word that is not zero.
    summary: Paged<u64>,
}

impl Bits {
    pub fn insert(&mut self, index: u32) {
        for (words, index) in [(&mut self.words, index), (&mut self.summary, index / 64)] {
            while words.len() <= index / 64 {
                words.push(0);
            }
            words[index / 64] |= 1 << (index % 64);
        }
    }

    /// Removes a member.
    pub fn remove(&mut self, index: u32) {
        let word = index / 64;
        self.words[word] &= !(1 << (index % 64));
        if self.words[word] == 0 {
            self.summary[word / 64] &= !(1 << (word % 64));
        }
    }

    /// Hears that there are no members from `index` on, which may free a page.
    pub fn shorten_to(&mut self, index: u32) {
        self.words.free_pages_from(index.div_ceil(64));
    }

    /// The least member that is `from` or more.
    pub fn next(&self, from: u32) -> Option<u32> {
        next_in_word(&self.words, from).or_else(|| {
            let after = from / 64 + 1;
            let mut starts = (after / 64..self.summary.len()).map(|group| after.max(group * 64));
            next_in_word(&self.words, starts.find_map(|start| next_in_word(&self.summary, start))? * 64)
        })
    }
}

fn next_in_word(words: &Paged<u64>, from: u32) -> Option<u32> {
    let rest = words.get(from / 64)? >> (from % 64);
    (rest != 0).then(|| from + rest.trailing_zeros())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_next_member_across_words_and_groups() {
        let (mut bits, kept) = (Bits::default(), [1, 63, 64, 4_095, 4_096, 13_000]);
        (0..20_000).for_each(|index| bits.insert(index));
        (0..20_000).filter(|index| !kept.contains(index)).for_each(|index| bits.remove(index));
        for from in 0..21_000 {
            assert_eq!(bits.next(from), kept.into_iter().find(|&index| index >= from));
        }
    }
}
