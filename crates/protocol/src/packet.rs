//! Which frame carries which request, reply or link packet.

use postroad_model::Result;

use crate::{
    LinkPacket, Reply, Request, RequestId,
    call::RawCall,
    frame::{Frame, Packet, json, kind, put_frame, put_json, take_id},
    opening,
    v1::{link, session},
};

/// Appends a frame whose payload begins with the id of a request.
fn put_numbered(out: &mut Vec<u8>, kind: u8, id: RequestId, write: impl FnOnce(&mut Vec<u8>)) {
    put_frame(out, kind, |out| {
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
        frame.check_version()?;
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
        frame.check_version()?;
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

impl Packet for LinkPacket {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Hello(hello) => opening::encode(out, kind::HELLO, hello),
            Self::Transfer(transfer) => {
                put_frame(out, kind::TRANSFER, |out| link::put_transfer(out, transfer));
            }
            Self::Answers(answers) => {
                put_frame(out, kind::ANSWERS, |out| link::put_answers(out, answers));
            }
            Self::Directory(signed) => {
                put_frame(out, kind::DIRECTORY, |out| link::put_signed(out, signed));
            }
            Self::Ping => put_frame(out, kind::PING, |_| ()),
            Self::Pong => put_frame(out, kind::PONG, |_| ()),
        }
    }

    fn decode(frame: Frame) -> Result<Self> {
        if frame.kind == kind::HELLO {
            return opening::decode(&frame, kind::HELLO).map(Self::Hello);
        }
        frame.check_version()?;
        match frame.kind {
            kind::TRANSFER => link::transfer(&frame.payload).map(Self::Transfer),
            kind::ANSWERS => link::answers(&frame.payload).map(Self::Answers),
            kind::DIRECTORY => link::signed(&frame.payload).map(Self::Directory),
            kind::PING => Ok(Self::Ping),
            kind::PONG => Ok(Self::Pong),
            _ => Err(frame.unexpected()),
        }
    }
}
