//! Bad, forged and replayed messages. `simulation/site` tests the protocol as a whole.

use std::time::Duration;

use super::caller::{Caller, Heard};
use super::message::{LastHeard, Message, Plea, Question, Reply, Request, Stamp, Testimony, WitnessAnswer};
use super::witness::WitnessBook;
use super::{Key, rules};
use crate::api::Witness;
use crate::model::Moment;

fn key(byte: u8) -> Key {
    Key::new(&[byte; Key::LENGTH]).unwrap()
}

fn witness() -> Witness {
    Witness { node: "w".into(), address: "[2001:db8::1]:9473".parse().unwrap() }
}

fn vouch() -> Question {
    Question::Vouch(Plea { boot_id: "b1".into(), needs_witnesses: false, alarm_after: None })
}

fn order(boot_id: Option<&str>) -> Question {
    Question::Testify { reset_boot_id: boot_id.map(Into::into), proven_off: false, hold_reboot: false }
}

/// Returns the request that the witness accepted, and its reply, which the caller has not heard yet.
fn exchange(
    caller: &mut Caller,
    book: &mut WitnessBook,
    question: Question,
    second: i64,
) -> (Request, Reply) {
    let now = Moment(second * 1000);
    let mut request = caller.call(&witness(), question, now);
    loop {
        let reply = book.reply(request.clone(), now);
        if reply.answer != WitnessAnswer::AskAgain {
            return (request, reply);
        }
        let Some(Heard::AskAgain(again)) = caller.hear(reply, now) else { panic!("it does not ask again") };
        request = again;
    }
}

fn ask(book: &mut WitnessBook, question: Question, second: i64) -> WitnessAnswer {
    exchange(&mut Caller::new("n".into(), 9), book, question, second).1.answer
}

fn testimony(quiet_for: u64, last_heard: LastHeard) -> WitnessAnswer {
    WitnessAnswer::Testimony(Testimony { quiet_for: Duration::from_secs(quiet_for), last_heard })
}

#[test]
fn the_nodes_witnesses_and_the_operators_always_have_one_in_common() {
    for count in 1..=rules::MAX_WITNESSES {
        assert_eq!(rules::needed_for_permit(count) + rules::needed_for_proof(count), count + 1);
        assert!(2 * rules::needed_for_proof(count) > count);
    }
}

#[test]
fn only_a_whole_datagram_under_the_same_key_is_opened() {
    let message = Message::Request(Caller::new("n".into(), 1).call(&witness(), vouch(), Moment(0)));
    let datagram = key(1).seal(&message);
    assert_eq!(key(1).open(&datagram), Some(message));
    assert_eq!(key(2).open(&datagram), None);
    for index in 0..datagram.len() {
        let mut flipped = datagram.clone();
        flipped[index] ^= 1;
        assert_eq!([key(1).open(&flipped), key(1).open(&datagram[..index])], [None, None]);
    }
    assert!(key(1).id != key(2).id && Key::new(b"short").is_none());
}

#[test]
fn the_longest_message_fits_a_datagram() {
    let witness = Witness {
        node: "w".repeat(253).into(),
        address: "[2001:db8:1111:2222:3333:4444:5555:6666]:65535".parse().unwrap(),
    };
    let stamp = Stamp { process: u64::MAX, serial: u64::MAX, at: Moment(i64::MAX) };
    let question =
        Question::Testify { reset_boot_id: Some("b".repeat(36).into()), proven_off: true, hold_reboot: true };
    let request =
        Request { witness, call: stamp, ticket: Some(stamp), node: "n".repeat(253).into(), question };
    assert!(key(1).seal(&Message::Request(request)).len() <= 1232, "IPv6 may not carry it in one packet");
}

/// Agents of two releases talk to each other during an upgrade.
#[test]
fn the_format_stays_as_it_was_released() {
    let stamps = r#""witness":{"node":"w","address":"[2001:db8::1]:9473"},"call":{"process":1,"serial":2,"at":3},"ticket":{"process":4,"serial":5,"at":6}"#;
    let questions = [r#"{"Vouch":{"boot_id":"b1"}}"#, r#"{"Testify":{"reset_boot_id":"b1"}}"#];
    let answers = [
        r#""AskAgain""#,
        r#""Vouched""#,
        r#""Reset""#,
        r#"{"Testimony":{"quiet_for":{"secs":7,"nanos":8},"last_heard":"Vouch"}}"#,
    ];
    let requests = questions.map(|it| format!(r#"{{"Request":{{{stamps},"node":"n","question":{it}}}}}"#));
    let replies = answers.map(|it| format!(r#"{{"Reply":{{{stamps},"answer":{it},"is_leaving":false}}}}"#));
    for text in requests.iter().chain(&replies) {
        assert!(key(1).seal(&serde_json::from_str(text).unwrap()).starts_with(text.as_bytes()), "{text}");
    }
}

#[test]
fn a_replayed_request_does_not_make_a_witness_vouch() {
    let (mut caller, mut book) = (Caller::new("n".into(), 1), WitnessBook::new(2, Moment(0)));
    let (request, reply) = exchange(&mut caller, &mut book, vouch(), 1);
    assert_eq!(reply.answer, WitnessAnswer::Vouched);
    assert_eq!(book.reply(request.clone(), Moment(4000)).answer, WitnessAnswer::AskAgain);
    assert_eq!(ask(&mut book, order(None), 5), testimony(4, LastHeard::Vouch));

    let mut restarted = WitnessBook::new(3, Moment(0));
    assert_eq!(restarted.reply(request, Moment(1000)).answer, WitnessAnswer::AskAgain);
    assert_eq!(ask(&mut restarted, order(None), 5), testimony(5, LastHeard::Nothing));
}

#[test]
fn an_order_holds_for_its_boot_until_it_is_taken_back_and_cannot_be_replayed() {
    let (mut operator, mut book) = (Caller::new("n".into(), 1), WitnessBook::new(2, Moment(0)));
    let (request, _) = exchange(&mut operator, &mut book, order(Some("b1")), 1);
    assert_eq!(ask(&mut book, vouch(), 2), WitnessAnswer::Reset);
    assert_eq!(ask(&mut book, order(None), 3), testimony(3, LastHeard::Nothing));
    book.reply(request, Moment(3000));
    assert_eq!(ask(&mut book, vouch(), 4), WitnessAnswer::Vouched);

    ask(&mut book, order(Some("b0")), 5);
    assert_eq!(ask(&mut book, vouch(), 6), WitnessAnswer::Vouched);
    ask(&mut book, order(Some("b1")), 7);
    assert_eq!(ask(&mut book, vouch(), 17), WitnessAnswer::Vouched);
}

#[test]
fn an_order_that_is_proof_neither_lapses_nor_is_taken_back() {
    let mut book = WitnessBook::new(2, Moment(0));
    ask(
        &mut book,
        Question::Testify { reset_boot_id: Some("b1".into()), proven_off: true, hold_reboot: false },
        1,
    );
    ask(&mut book, order(None), 2);
    book.forget_old_entries(Moment(9_000_000));
    assert_eq!(ask(&mut book, vouch(), 9000), WitnessAnswer::Reset);
}

#[test]
fn an_order_that_was_held_back_is_not_obeyed() {
    let (mut operator, mut book) = (Caller::new("n".into(), 1), WitnessBook::new(2, Moment(0)));
    let first = book.reply(operator.call(&witness(), order(Some("b1")), Moment(0)), Moment(0));
    let Some(Heard::AskAgain(held_back)) = operator.hear(first, Moment(0)) else { panic!("no ticket") };
    book.reply(held_back, Moment(60_000));
    assert_eq!(ask(&mut book, vouch(), 61), WitnessAnswer::Vouched);
}

#[test]
fn a_reply_counts_once_and_for_its_own_process_alone() {
    let (mut caller, mut book) = (Caller::new("n".into(), 1), WitnessBook::new(2, Moment(0)));
    let (_, reply) = exchange(&mut caller, &mut book, vouch(), 1);
    assert!(caller.hear(reply.clone(), Moment(9000)).is_some());
    assert!(caller.hear(reply.clone(), Moment(9000)).is_none());
    assert_eq!(caller.vouched_at(&[witness()]), Some(Moment(1000)));

    let mut restarted = Caller::new("n".into(), 3);
    restarted.call(&witness(), vouch(), Moment(0));
    assert!(restarted.hear(reply, Moment(0)).is_none());
}

#[test]
fn a_witness_claims_no_longer_quiet_than_it_can_remember() {
    let mut book = WitnessBook::new(2, Moment(0));
    ask(&mut book, vouch(), 5000);
    book.forget_old_entries(Moment(5_100_000));
    assert_eq!(ask(&mut book, order(None), 5100), testimony(100, LastHeard::Vouch));
    book.forget_old_entries(Moment(9_000_000));
    assert_eq!(ask(&mut book, order(None), 9000), testimony(3600, LastHeard::Nothing));
}
