//! Server-sent events, however they are cut into chunks.

use shapewatch::wire::sse::{self, Event, MAX_EVENT, Reader, TooLong};

#[test]
fn reads_every_spelling_of_an_event() {
    let primer = Event {
        id: Some("7".into()),
        retry: Some(500),
        ..Event::default()
    };
    let cases = [
        ("data: a\n\n", vec![Event::data("a")]),
        ("data:a\r\ndata:  b\r\n\r\n", vec![Event::data("a\n b")]),
        ("event: x\rdata: a\r\r", vec![Event::named("x", "a")]),
        ("\u{feff}data: a\n\n", vec![Event::data("a")]),
        (": keep-alive\n\n\n\nother: 1\n\n", vec![]),
        ("data\n\n", vec![Event::data("")]),
        ("id: 7\nretry: 500\nretry: soon\n\n", vec![primer]),
        ("event: x\n\ndata: a\n\n", vec![Event::data("a")]),
        ("data: a\n\ndata: unfinished\n", vec![Event::data("a")]),
    ];
    for (wire, want) in cases {
        assert_eq!(sse::parse(wire.as_bytes()), want, "{wire:?}");
    }
}

#[test]
fn any_cut_gives_the_same_events_and_they_survive_encoding() {
    let pieces: [&[u8]; 14] = [
        b"data",
        b"data: ",
        b"event: ",
        b"id:",
        b"retry: 1",
        b":",
        b" ",
        b"\n",
        b"\n\n",
        b"\r",
        b"\r\n",
        b"\xef\xbb\xbf",
        b"\xc3\xa9",
        b"\xff",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..crate::support::rounds(2000) {
        let wire: Vec<u8> = (0..random.usize(..40))
            .flat_map(|_| random.choice(pieces).unwrap().to_vec())
            .collect();
        let whole = sse::parse(&wire);
        let mut reader = Reader::default();
        let chunks = wire.chunks(random.usize(1..6));
        let cut: Vec<_> = chunks.flat_map(|it| reader.push(it).unwrap()).collect();
        assert_eq!(cut, whole, "{wire:?}");
        let encoded: String = whole.iter().map(Event::encode).collect();
        assert_eq!(sse::parse(encoded.as_bytes()), whole, "{wire:?}");
    }
}

#[test]
fn an_endless_event_is_refused() {
    assert_eq!(
        Reader::default().push(&vec![b'a'; MAX_EVENT + 1]),
        Err(TooLong)
    );
}
