//! What an application does through a session. Unless it only begins, each call waits for its answer.

use std::time::Duration;

use postroad_model::{LookupId, Message, Result, Select, User};
use postroad_protocol::{
    Action, ActionKind, Committed, Greeting, Handle, Position, Read, ReadMode, Request, Send, call,
};

use super::{Answer, HostId, Ticket, World, client::name, sessions::Client};
use crate::{
    Access,
    session::{Ending, Entrance},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader {
    pub(crate) client: Client,
    pub(crate) handle: Handle,
    /// The mode in which `hold` reads.
    pub(crate) mode: ReadMode,
}

impl Reader {
    pub(crate) fn action(self, message: &Message, kind: ActionKind) -> Action {
        Action { handle: self.handle, lookup: message.lookup_id(), kind }
    }

    pub(crate) fn release(self, message: &Message, aborted: bool) -> Request {
        Request::Release { handle: self.handle, lookups: vec![message.lookup_id()], aborted }
    }

    pub(crate) fn closing(self) -> Request {
        Request::call(&call::Close { handle: self.handle })
    }
}

/// What an application commits at once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    pub(crate) sends: Vec<Send>,
    pub(crate) actions: Vec<Action>,
    pub(crate) transactional: bool,
    pub(crate) key: Option<String>,
}

impl Commit {
    pub(crate) fn transaction() -> Self {
        Self { transactional: true, ..Self::default() }
    }
}

impl World {
    pub(crate) fn sign_in(&mut self, host: HostId, user: User) -> Client {
        self.greet(host, &Greeting::default(), Entrance::InProcess(user)).unwrap()
    }

    pub(crate) fn ask(&mut self, client: Client, request: Request) -> Result<Committed> {
        let ticket = self.request(client, request);
        self.outcome(ticket)
    }

    /// Makes the requests that the client library would.
    pub(crate) fn begin_commit(&mut self, client: Client, commit: Commit) -> Ticket {
        let Commit { mut sends, actions, transactional, key } = commit;
        if sends.len() == 1 && actions.is_empty() && !transactional {
            return self.request(client, Request::Send { send: sends.remove(0), key });
        }
        for send in sends {
            self.request(client, Request::Stage(send));
        }
        self.request(client, Request::Settle { actions, transactional, key, unhurried: false })
    }

    pub(crate) fn commit_on(&mut self, reader: Reader, commit: Commit) -> Result<Committed> {
        let ticket = self.begin_commit(reader.client, commit);
        self.outcome(ticket)
    }

    pub(crate) fn begin_open(
        &mut self,
        client: Client,
        queue: &str,
        access: Access,
        exclusive: bool,
    ) -> (Reader, Ticket) {
        let (handle, queue, view) = (self.number(), name(queue), self.view(client.host));
        let mode = match view.local(&queue).and_then(|it| view.require_transactional(it.id)) {
            Ok(()) => ReadMode::Transactional,
            Err(_) => ReadMode::Receive,
        };
        let (receive, runs) = (access == Access::Receive, self.takes_runs);
        let open = call::Open { handle, queue, receive, exclusive, runs };
        (Reader { client, handle, mode }, self.request(client, Request::call(&open)))
    }

    pub(crate) fn open_on(
        &mut self,
        client: Client,
        queue: &str,
        access: Access,
        exclusive: bool,
    ) -> Result<Reader> {
        let (reader, ticket) = self.begin_open(client, queue, access, exclusive);
        self.outcome(ticket).map(|_| reader)
    }

    /// Opens a reader for the administrator, on a connection of its own.
    pub(crate) fn try_open(
        &mut self,
        host: HostId,
        queue: &str,
        access: Access,
        exclusive: bool,
    ) -> Result<Reader> {
        let client = self.sign_in(host, self.admin(host));
        self.open_on(client, queue, access, exclusive)
    }

    pub(crate) fn open(&mut self, host: HostId, queue: &str) -> Reader {
        self.try_open(host, queue, Access::Receive, false).unwrap()
    }

    pub(crate) fn close(&mut self, reader: Reader) {
        self.ask(reader.client, reader.closing()).unwrap();
    }

    /// Ends the session of a reader that is still open.
    pub(crate) fn end(&mut self, reader: Reader, ending: Ending) {
        self.disconnect(reader.client, ending);
        self.run_until_idle();
    }

    pub(crate) fn begin_read(
        &mut self,
        Reader { client, handle, .. }: Reader,
        position: Position,
        mode: ReadMode,
        count: u32,
        wait: Duration,
    ) -> Ticket {
        self.request(client, Request::Read(Read { handle, position, mode, count, wait }))
    }

    pub(crate) fn end_read(&mut self, ticket: Ticket) -> Result<Vec<Message>> {
        match self.take_answer(ticket) {
            Answer::Read(_, messages) => Ok(messages),
            Answer::Decided(Err(error)) => Err(error),
            other => panic!("{other:?} answers no read"),
        }
    }

    pub(crate) fn read(
        &mut self,
        reader: Reader,
        position: Position,
        mode: ReadMode,
    ) -> Result<Option<Message>> {
        let ticket = self.begin_read(reader, position, mode, 1, Duration::ZERO);
        Ok(self.end_read(ticket)?.pop())
    }

    /// Takes hold of the first message: in a transaction, if its queue allows that.
    pub(crate) fn hold(&mut self, reader: Reader) -> Message {
        let first = self.read(reader, Position::Select(Select::First), reader.mode);
        first.unwrap().expect("a message is available")
    }

    pub(crate) fn act(
        &mut self,
        reader: Reader,
        message: &Message,
        kind: ActionKind,
    ) -> Result<Committed> {
        let actions = vec![reader.action(message, kind)];
        self.commit_on(reader, Commit { actions, ..Commit::default() })
    }

    pub(crate) fn abort(&mut self, reader: Reader, message: &Message) {
        self.ask(reader.client, reader.release(message, true)).unwrap();
    }

    /// Takes the first message of a queue, and settles it.
    pub(crate) fn take(&mut self, host: HostId, queue: &str, kind: ActionKind) -> Message {
        let reader = self.open(host, queue);
        let message = self.hold(reader);
        self.act(reader, &message, kind).unwrap();
        self.end(reader, Ending::Lost);
        message
    }

    pub(crate) fn receive(&mut self, host: HostId, queue: &str) -> Message {
        self.take(host, queue, ActionKind::Confirm)
    }

    /// Every message that a reader of the queue can see, in order.
    pub(crate) fn peek_all(&mut self, host: HostId, queue: &str) -> Vec<Message> {
        let reader = self.try_open(host, queue, Access::Peek, false).unwrap();
        let mut all: Vec<Message> = Vec::new();
        loop {
            let last: Option<LookupId> = all.last().map(Message::lookup_id);
            let position = Position::Select(last.map_or(Select::First, Select::After));
            let ticket = self.begin_read(reader, position, ReadMode::Peek, 1000, Duration::ZERO);
            let page = self.end_read(ticket).unwrap();
            if page.is_empty() {
                self.end(reader, Ending::Lost);
                return all;
            }
            all.extend(page);
        }
    }

    /// The bodies of those.
    pub(crate) fn texts(&mut self, host: HostId, queue: &str) -> Vec<String> {
        self.peek_all(host, queue).iter().map(|it| it.text().unwrap().into_owned()).collect()
    }
}
