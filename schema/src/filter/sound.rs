//! Approximate matching, which RFC 4511 leaves to the server. Ours is Soundex, word by word.

/// Whether each word of `wanted` sounds like a word of `form`, in the same order. Both are prepared strings.
pub(super) fn resembles(form: &[u8], wanted: &[u8]) -> bool {
    let mut words = form.split(|&byte| byte == b' ');
    wanted.split(|&byte| byte == b' ').all(|wanted| {
        let sound = soundex(wanted);
        words.any(|word| word == wanted || (sound.is_some() && soundex(word) == sound))
    })
}

/// `None` unless the word is all ASCII letters: `user1` must not resemble `user2`.
fn soundex(word: &[u8]) -> Option<[u8; 4]> {
    // For a to z: the consonant's group, 0 for a vowel, and `-` for h and w, which do not part two consonants.
    const GROUPS: &[u8; 26] = b"0123012-02245501262301-202";
    let (first, rest) = word.split_first().filter(|_| word.iter().all(u8::is_ascii_alphabetic))?;
    let group = |letter: &u8| GROUPS[usize::from(letter.to_ascii_lowercase() - b'a')];
    let mut code = [first.to_ascii_lowercase(), b'0', b'0', b'0'];
    let mut previous = group(first);
    let groups = rest.iter().map(group).filter(|&group| group != b'-');
    let heard = groups.filter(|&group| std::mem::replace(&mut previous, group) != group && group != b'0');
    code[1..].iter_mut().zip(heard).for_each(|(digit, group)| *digit = group);
    Some(code)
}
