//! Which frame carries which packet of a session.

use postroad_model::{Identity, Result};

use crate::{
    Greeting, Reply, Request, RequestId,
    call::RawCall,
    frame::{Frame, Packet, SESSION, json, kind, put_json, take_id},
    opening::opening_packets,
    v1::session,
};

/// Appends a frame whose payload begins with the id of a request.
fn put_numbered(out: &mut Vec<u8>, kind: u8, id: RequestId, write: impl FnOnce(&mut Vec<u8>)) {
    SESSION.put_frame(out, kind, |out| {
        out.extend_from_slice(&id.to_le_bytes());
        write(out);
    });
}

impl Packet for (RequestId, Request) {
    fn encode(&self, out: &mut Vec<u8>) {
        let id = self.0;
        match &self.1 {
            Request::Send { send, key } => {
                put_numbered(out, kind::SEND, id, |out| {
                    session::put_send(out, send, key.as_deref())
                });
            }
            Request::Stage(send) => {
                put_numbered(out, kind::STAGE, id, |out| session::put_send(out, send, None));
            }
            Request::Settle { actions, transactional, key, unhurried } => {
                put_numbered(out, kind::SETTLE, id, |out| {
                    session::put_settle(out, actions, *transactional, key.as_deref(), *unhurried);
                });
            }
            Request::Read(read) => {
                put_numbered(out, kind::READ, id, |out| session::put_read(out, read));
            }
            Request::Cancel => put_numbered(out, kind::CANCEL, id, |_| ()),
            Request::Release { handle, lookups, aborted } => {
                put_numbered(out, kind::RELEASE, id, |out| {
                    session::put_release(out, *handle, lookups, *aborted);
                });
            }
            Request::Call(call) => {
                put_numbered(out, kind::CALL, id, |out| out.extend_from_slice(&call.0))
            }
        }
    }

    fn decode(mut frame: Frame) -> Result<Self> {
        frame.check_version(SESSION)?;
        let id = take_id(&mut frame.payload)?;
        let payload = &frame.payload;
        let request = match frame.kind {
            kind::SEND => session::send(payload).map(|(send, key)| Request::Send { send, key })?,
            kind::STAGE => Request::Stage(session::send(payload)?.0),
            kind::SETTLE => session::settle(payload)?,
            kind::READ => Request::Read(session::read(payload)?),
            kind::CANCEL => Request::Cancel,
            kind::RELEASE => session::release(payload)?,
            kind::CALL => Request::Call(RawCall(payload.clone())),
            _ => return Err(frame.unexpected()),
        };
        Ok((id, request))
    }
}

impl Packet for (RequestId, Reply) {
    fn encode(&self, out: &mut Vec<u8>) {
        let id = self.0;
        match &self.1 {
            Reply::Committed(committed) => {
                put_numbered(out, kind::COMMITTED, id, |out| {
                    session::put_committed(out, committed)
                });
            }
            Reply::Message(message) => {
                put_numbered(out, kind::MESSAGE, id, |out| session::put_message(out, message));
            }
            Reply::Done => put_numbered(out, kind::DONE, id, |_| ()),
            Reply::Page(page) => {
                put_numbered(out, kind::PAGE, id, |out| out.extend_from_slice(page))
            }
            Reply::Answer(answer) => {
                put_numbered(out, kind::ANSWER, id, |out| out.extend_from_slice(answer));
            }
            Reply::Failed(error) => put_numbered(out, kind::FAILED, id, |out| put_json(out, error)),
        }
    }

    fn decode(mut frame: Frame) -> Result<Self> {
        frame.check_version(SESSION)?;
        let id = take_id(&mut frame.payload)?;
        let reply = match frame.kind {
            kind::COMMITTED => Reply::Committed(session::committed(&frame.payload)?),
            kind::MESSAGE => Reply::Message(session::message(&frame.payload)?),
            kind::DONE => Reply::Done,
            kind::PAGE => Reply::Page(frame.payload),
            kind::ANSWER => Reply::Answer(frame.payload),
            kind::FAILED => Reply::Failed(json(&frame.payload)?),
            _ => return Err(frame.unexpected()),
        };
        Ok((id, reply))
    }
}

opening_packets! {
    SESSION;
    Greeting => kind::GREETING,
    Result<Identity> => kind::WELCOME,
}
