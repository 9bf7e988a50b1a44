//! Reads protobuf by field number, sharing nothing with the code that writes it.

#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let own = bytes.split_off(..length).unwrap();
    own.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

impl<'a> Message<'a> {
    fn fields(self, wanted: u64) -> Vec<Field<'a>> {
        let (mut bytes, mut found) = (self.0, Vec::new());
        while !bytes.is_empty() {
            let key = varint(&mut bytes);
            let field = match key & 7 {
                0 => Field::Number(varint(&mut bytes)),
                1 => Field::Number(u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap())),
                2 => {
                    let length = varint(&mut bytes) as usize;
                    Field::Bytes(bytes.split_off(..length).unwrap())
                }
                other => panic!("wire type {other}"),
            };
            if key >> 3 == wanted {
                found.push(field);
            }
        }
        found
    }

    /// A repeated number, packed or not.
    pub fn numbers(self, field: u64) -> Vec<u64> {
        let unpack = |field| match field {
            Field::Number(number) => vec![number],
            Field::Bytes(mut bytes) => {
                std::iter::from_fn(|| (!bytes.is_empty()).then(|| varint(&mut bytes))).collect()
            }
        };
        self.fields(field).into_iter().flat_map(unpack).collect()
    }

    pub fn number(self, field: u64) -> u64 {
        self.numbers(field).pop().unwrap_or(0)
    }

    pub fn messages(self, field: u64) -> Vec<Self> {
        let message =
            |field| if let Field::Bytes(bytes) = field { Self(bytes) } else { panic!("no message") };
        self.fields(field).into_iter().map(message).collect()
    }

    pub fn message(self, field: u64) -> Option<Self> {
        self.messages(field).pop()
    }

    pub fn texts(self, field: u64) -> Vec<&'a str> {
        self.messages(field).iter().map(|text| str::from_utf8(text.0).unwrap()).collect()
    }

    pub fn text(self, field: u64) -> Option<&'a str> {
        self.texts(field).pop()
    }
}
