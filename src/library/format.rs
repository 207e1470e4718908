//! What `printf` reads: its format, and the strings that the format names.

use super::call::Call;
use crate::POINTER_SIZE;
use crate::effect::Effect;

const VECTOR_REGISTERS: usize = 8;
const LONG_DOUBLE_SIZE: u64 = 16;

/// The arguments that are still to be converted.
struct Rest<'a> {
    call: &'a Call<'a>,
    next_register: usize,
    used_vectors: usize,
    next_on_stack: u64,
}

impl Rest<'_> {
    fn integer(&mut self) -> Option<u64> {
        if let Some(value) = self.call.arguments.registers.get(self.next_register) {
            self.next_register += 1;
            return Some(*value);
        }
        self.next_on_stack += POINTER_SIZE;
        self.call.word(self.next_on_stack - POINTER_SIZE)
    }

    fn skip_double(&mut self) {
        if self.used_vectors < VECTOR_REGISTERS {
            self.used_vectors += 1;
        } else {
            self.next_on_stack += POINTER_SIZE;
        }
    }

    fn skip_long_double(&mut self) {
        let begin = self.next_on_stack.next_multiple_of(LONG_DOUBLE_SIZE);
        self.next_on_stack = begin + LONG_DOUBLE_SIZE;
    }
}

/// The format is the argument at `position`. `None` for one with `%n`, `%ls` or numbered arguments.
pub fn printed(call: &Call, position: usize) -> Option<Vec<Effect>> {
    let format = call.arguments.registers[position];
    let text = Vec::from_iter(call.bytes_from(format).take_while(|byte| *byte != 0));
    let mut effects = vec![Effect::read(format, text.len() as u64 + 1)];
    let mut rest = Rest {
        call,
        next_register: position + 1,
        used_vectors: 0,
        next_on_stack: call.arguments.stack,
    };

    let mut text = &text[..];
    while let Some(percent) = text.iter().position(|byte| *byte == b'%') {
        text = &text[percent + 1..];
        take(&mut text, b"-+ #0'");
        number(&mut text, &mut rest)?;
        let mut precision = u64::MAX;
        if !take(&mut text, b".").is_empty() {
            precision = number(&mut text, &mut rest)?;
        }
        let size = take(&mut text, b"hlLqjzt");
        match text.split_off_first()? {
            b'%' | b'm' => {}
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' | b'p' => {
                rest.integer()?;
            }
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => match size {
                b"L" => rest.skip_long_double(),
                _ => rest.skip_double(),
            },
            b's' if size.is_empty() => {
                let string = rest.integer()?;
                if string != 0 {
                    let length = call.string_size_up_to(string, precision);
                    effects.push(Effect::read(string, length));
                }
            }
            _ => return None,
        }
    }
    Some(effects)
}

/// Takes off the bytes at the start that are among `wanted`.
fn take<'a>(text: &mut &'a [u8], wanted: &[u8]) -> &'a [u8] {
    let length = text.iter().take_while(|byte| wanted.contains(byte)).count();
    let (taken, rest) = text.split_at(length);
    *text = rest;
    taken
}

/// A width or a precision. A negative one is as good as none, which is the largest number.
fn number(text: &mut &[u8], rest: &mut Rest) -> Option<u64> {
    if !take(text, b"*").is_empty() {
        return Some(u64::try_from(rest.integer()? as i32).unwrap_or(u64::MAX));
    }
    let digits = str::from_utf8(take(text, b"0123456789")).ok()?;
    Some(digits.parse().unwrap_or(0))
}
