//! Clients' connections: the real session machine, with requests and answers that take their time.

use std::collections::VecDeque;

use postroad_model::{LookupId, Result};
use postroad_protocol::{Committed, Greeting, Reply, Request};

use super::{Answer, FakeKeys, HostId, Ticket, World, actors::QueueMailbox, writer::ReplyTo};
use crate::{
    pipeline::{Job, Origin, Pace},
    queue,
    session::{
        self, Batcher, Command, Delivery, Ending, Entrance, Found, OpenReader, Output, PendingRead,
        Progress, Session,
    },
};

/// A connection, as its application knows it. Once it has ended, its requests go nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Client {
    pub(crate) host: HostId,
    number: u64,
}

impl Client {
    fn origin(self) -> Origin {
        Origin::Session(self.number)
    }
}

/// The same connection, as its computer knows it.
pub(super) struct Conversation {
    session: Session<QueueMailbox>,
    batcher: Batcher,
    inbox: VecDeque<Input>,
    /// Whether a step that reads the inbox is planned.
    is_awake: bool,
}

enum Input {
    Request(Ticket, Box<Request>),
    End(Ending),
}

#[derive(Debug)]
pub(crate) struct ReadTicket {
    client: Client,
    read: PendingRead,
}

impl AsRef<PendingRead> for ReadTicket {
    fn as_ref(&self) -> &PendingRead {
        &self.read
    }
}

impl World {
    /// The hash of a secret is the secret in capitals.
    pub(crate) fn greet(
        &mut self,
        host: HostId,
        greeting: &Greeting,
        entrance: Entrance,
    ) -> Result<Client> {
        let sign_in = session::identify(self.view(host), greeting, entrance, str::to_uppercase)?;
        let client = Client { host, number: self.number() };
        let process = self.process(host);
        let (session, batcher) =
            Session::new(sign_in, process.view.clone(), process.resources.clone());
        let conversation =
            Conversation { session, batcher, inbox: VecDeque::new(), is_awake: false };
        process.conversations.insert(client, conversation);
        Ok(client)
    }

    /// Makes a request, and does not wait.
    pub(crate) fn request(&mut self, client: Client, request: Request) -> Ticket {
        let ticket = self.number();
        self.put_in(client, Input::Request(ticket, Box::new(request)));
        ticket
    }

    pub(crate) fn cancel(&mut self, client: Client, read: Ticket) {
        self.put_in(client, Input::Request(read, Box::new(Request::Cancel)));
    }

    /// Ends a connection after the requests that it has made, and does not wait.
    pub(crate) fn disconnect(&mut self, client: Client, ending: Ending) {
        self.put_in(client, Input::End(ending));
    }

    pub(crate) fn is_connected(&mut self, client: Client) -> bool {
        self.conversation(client).is_some()
    }

    /// Shows the view that has just been published to each session.
    pub(super) fn show_view_to_sessions(&mut self, host: HostId) {
        let process = self.process(host);
        let verdicts: Vec<_> = (process.conversations.iter_mut())
            .map(|(client, it)| (*client, it.session.handle_view(process.view.clone())))
            .collect();
        for (client, verdict) in verdicts {
            match verdict {
                Ok(commands) => self.command(commands),
                Err(_) => self.end_session(client, Ending::Lost),
            }
        }
    }

    /// Tells a paused session that its proposals have been announced.
    pub(super) fn decided(&mut self, client: Client) {
        self.resume(client, |session| session.handle_decided(Ok(())));
    }

    /// Takes a queue's answer to its session.
    pub(super) fn found(&mut self, ticket: ReadTicket, found: Found) {
        self.soon(ticket.client, 1, move |world, client| {
            match world.session(client).handle_found(&ticket.read, found) {
                Delivery::Load(lookups) => {
                    world.soon(client, 2, move |world, _| world.load_for_read(ticket, lookups));
                }
                Delivery::Fail(error, release) => {
                    world.command(release);
                    world.give_reply(ticket.read.id, Reply::Failed(error));
                }
            }
        });
    }

    pub(super) fn give_reply(&mut self, ticket: Ticket, reply: Reply) {
        let outcome = match reply {
            Reply::Committed(committed) => Ok(committed),
            Reply::Failed(error) => Err(error),
            _ => Ok(Committed::default()),
        };
        self.answer(ticket, Answer::Decided(outcome));
    }

    fn put_in(&mut self, client: Client, input: Input) {
        if let Some(conversation) = self.conversation(client) {
            conversation.inbox.push_back(input);
            self.wake_session(client);
        }
    }

    fn wake_session(&mut self, client: Client) {
        let Some(it) = self.conversation(client) else { return };
        if !it.is_awake && !it.inbox.is_empty() && !it.session.is_paused() {
            it.is_awake = true;
            self.soon(client, 1, Self::run_session);
        }
    }

    /// Handles as many requests as one read from the socket might have brought.
    fn run_session(&mut self, client: Client) {
        let is_whole = self.latency.is_zero() || self.random.bool();
        let count = if is_whole { usize::MAX } else { self.random.usize(1..4) };
        let mut ending = None;
        for _ in 0..count {
            let it = self.conversation(client).expect("the session lasts");
            let is_paused = it.session.is_paused();
            match it.inbox.pop_front_if(|_| !is_paused) {
                Some(Input::Request(ticket, request)) => {
                    let mut outputs = Vec::new();
                    it.session.handle_request(ticket, *request, &mut it.batcher, &mut outputs);
                    outputs.into_iter().for_each(|output| self.carry_out(client, output));
                }
                Some(Input::End(end)) => {
                    ending = Some(end);
                    break;
                }
                None => break,
            }
        }
        let it = self.conversation(client).expect("the session lasts");
        it.is_awake = false;
        if let Some(submission) = it.batcher.flush() {
            self.carry_out(client, Output::Submit(submission));
        }
        match ending {
            Some(ending) => self.end_session(client, ending),
            None => self.wake_session(client),
        }
    }

    fn carry_out(&mut self, client: Client, output: Output<QueueMailbox>) {
        let host = client.host;
        match output {
            Output::Reply(ticket, reply) => self.give_reply(ticket, reply),
            Output::Tell(queue, command) => self.command([(queue, command)]),
            Output::Read(queue, read) => self.hand_to_queue(&queue, ReadTicket { client, read }),
            Output::Submit(submission) => {
                self.log_proposals(host, &submission.proposals);
                let reply_to = ReplyTo::Requests(submission.ids);
                let answers = self.answers_ahead(host, &submission.proposals);
                let job = Job::new(submission.proposals, submission.pace, reply_to);
                self.submit_job(host, job.with_answers(answers).from(client.origin()));
            }
            Output::Open(open) => self.open_reader(client, open),
            Output::Decide(proposals) => {
                self.log_proposals(host, &proposals);
                let job = Job::new(proposals, Pace::Prompt, ReplyTo::Paused(client));
                self.submit_job(host, job.from(client.origin()));
            }
            Output::Call(.., call) => panic!("the rig's clients call only about readers: {call:?}"),
        }
    }

    fn command(&mut self, commands: impl IntoIterator<Item = (QueueMailbox, Command)>) {
        for (queue, command) in commands {
            self.mail(&queue, |_, machine, _| command.apply(machine));
        }
    }

    fn open_reader(&mut self, client: Client, open: OpenReader) {
        match self.use_queue(client.host, open.queue) {
            Ok(queue) => self.mail(&queue.clone(), move |world, machine, _| {
                let opened = open.apply(machine).map(|()| queue);
                world.resume(client, |session| session.handle_opened(opened));
            }),
            Err(error) => self.resume(client, |session| session.handle_opened(Err(error))),
        }
    }

    fn resume(
        &mut self,
        client: Client,
        outcome: impl FnOnce(&mut Session<QueueMailbox>) -> (Ticket, Reply) + 'static,
    ) {
        self.soon(client, 1, move |world, client| {
            let (ticket, reply) = outcome(world.session(client));
            world.give_reply(ticket, reply);
            world.wake_session(client);
        });
    }

    fn hand_to_queue(&mut self, queue: &QueueMailbox, ticket: ReadTicket) {
        if queue.is_closed() {
            return self.found(ticket, Err(queue::deleted()));
        }
        self.mail(queue, |_, machine, now| PendingRead::apply(ticket, machine, now));
    }

    fn load_for_read(&mut self, mut ticket: ReadTicket, lookups: Vec<LookupId>) {
        let (client, queue) = (ticket.client, ticket.read.queue);
        let loaded = self.read_messages(client.host, queue, lookups);
        let (keys, now) = (FakeKeys::of(&self.hosts[client.host].peer), self.clock(client.host));
        match self.session(client).handle_loaded(&mut ticket.read, &loaded) {
            Ok(Progress::Answer) => {
                let messages = session::messages(loaded, &keys, now).collect();
                self.answer(ticket.read.id, Answer::Read(queue, messages));
            }
            Ok(Progress::ReadAgain(queue)) => self.hand_to_queue(&queue, ticket),
            Err(error) => self.give_reply(ticket.read.id, Reply::Failed(error)),
        }
    }

    fn end_session(&mut self, client: Client, ending: Ending) {
        let (commands, proposals) = self.session(client).end(ending);
        self.process(client.host).conversations.remove(&client);
        self.command(commands);
        self.log_proposals(client.host, &proposals);
        for proposal in proposals {
            self.submit_job(client.host, Job::unanswered(proposal).from(client.origin()));
        }
    }

    /// Plans a step that is dropped if the session has ended by then.
    fn soon(&mut self, client: Client, lag: u64, step: impl FnOnce(&mut Self, Client) + 'static) {
        let at = self.now + self.lag(lag);
        self.plan_on(client.host, at, move |world| {
            if world.is_connected(client) {
                step(world, client);
            }
        });
    }

    fn conversation(&mut self, client: Client) -> Option<&mut Conversation> {
        self.hosts[client.host].process.as_mut()?.conversations.get_mut(&client)
    }

    fn session(&mut self, client: Client) -> &mut Session<QueueMailbox> {
        &mut self.conversation(client).expect("the session lasts").session
    }
}
