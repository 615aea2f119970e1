//! Reading, editing and copying the message.

use std::sync::Arc;

use postroad_model::inquiry::{COPIES, CopyOrder, Edit, Subject};
use postroad_model::internal::listed;
use postroad_model::{HeaderValue, Headers};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{Host, milliseconds, misuse};
use crate::answer::parse_queue;
use crate::bindings::wit;
use crate::question::Topic;

type Handle = Resource<wit::Message>;

impl Host {
    fn message(&mut self) -> Result<&Subject> {
        Ok(&self.question()?.subject)
    }

    fn bytes(&mut self, part: impl FnOnce(&Subject, &[u8]) -> Vec<u8>) -> Result<Vec<u8>> {
        let question = self.question()?;
        let body = if question.is_sealed() { &[][..] } else { &question.subject.draft.body };
        let bytes = part(&question.subject, body);
        self.charge(bytes.len())?;
        Ok(bytes)
    }

    fn all_headers(&mut self) -> Result<Headers> {
        let list = self.message()?.draft.property_list.clone();
        self.charge(list.as_bytes().len())?;
        Ok(list.read(listed::HEADERS).unwrap_or_default())
    }

    /// `bytes` is the size of what the plugin has handed over for it.
    fn edit(&mut self, edit: Edit, bytes: usize) -> Result<()> {
        let listed = self.message()?.draft.property_list.as_bytes().len();
        self.charge(bytes + listed)?;
        let Some(question) =
            self.call.question.as_mut().filter(|it| matches!(it.topic, Topic::Admit))
        else {
            return Err(misuse("only `admit` may edit a message"));
        };
        let subject = Arc::make_mut(&mut question.subject);
        edit.apply(&mut subject.draft, subject.transactional);
        let edits = &mut self.call.effects.edits;
        edits.retain(|earlier| !edit.replaces(earlier));
        edits.push(edit);
        Ok(())
    }
}

/// Methods that read something small from the message.
macro_rules! getters {
    (|$message:ident| $($name:ident -> $type:ty = $value:expr;)*) => {$(
        fn $name(&mut self, _: Handle) -> Result<$type> {
            let $message = self.message()?;
            Ok($value)
        }
    )*};
}

impl wit::HostMessage for Host {
    getters! { |message|
        id -> Option<String> = message.id.map(|id| id.to_string());
        label -> String = message.draft.label.clone();
        priority -> u8 = message.draft.priority;
        destination -> String = message.destination.as_str().into();
        source_computer -> String = message.source_computer.to_string();
        sender -> String = message.sender.to_string();
        app_specific -> u32 = message.draft.app_specific;
        correlation_id -> Option<String> = message.draft.correlation().map(|id| id.to_string());
        body_type -> u32 = message.draft.body_type;
        size -> u32 = message.draft.body.len().try_into()?;
        transactional -> bool = message.transactional;
        encrypted -> bool = message.draft.encrypt;
        traced -> bool = message.draft.trace;
        class -> String = message.class.to_string();
        hop_count -> u32 = message.hop_count.into();
        sent_at -> u64 = milliseconds(message.sent_at);
        content_type -> Option<String> = message.draft.property_list.content_type();
        group -> Option<String> = message.draft.property_list.group();
        deliver_at -> Option<u64> = message.draft.due_at(message.sent_at).map(milliseconds);
        original_destination -> String =
            message.redirected_from.as_ref().unwrap_or(&message.destination).as_str().into();
        copy_of -> Option<String> = message.draft.property_list.copy_of().map(|it| it.to_string());
        readmitted -> bool = message.readmitted;
    }

    fn extension(&mut self, _: Handle) -> Result<Vec<u8>> {
        self.bytes(|message, _| message.draft.extension.to_vec())
    }

    fn body(&mut self, _: Handle) -> Result<Vec<u8>> {
        self.bytes(|_, body| body.to_vec())
    }

    fn body_range(&mut self, _: Handle, offset: u32, length: u32) -> Result<Vec<u8>> {
        self.bytes(|_, body| {
            let rest = body.get(offset as usize..).unwrap_or_default();
            rest[..rest.len().min(length as usize)].to_vec()
        })
    }

    fn headers(&mut self, _: Handle) -> Result<Vec<(String, wit::HeaderValue)>> {
        Ok(self.all_headers()?.iter().map(|(name, value)| (name.into(), lower(value))).collect())
    }

    fn header(&mut self, _: Handle, name: String) -> Result<Option<wit::HeaderValue>> {
        self.charge(name.len())?;
        Ok(self.all_headers()?.get(&name).map(lower))
    }

    fn set_label(&mut self, _: Handle, label: String) -> Result<()> {
        // Checked at once, since reading a label is not charged by its size.
        if label.len() > 4 * postroad_model::limits::LABEL_CHARACTERS {
            return Err(misuse(format!("{} bytes are too many for a label", label.len())));
        }
        self.edit(Edit::Label(label), 0)
    }

    fn set_priority(&mut self, _: Handle, priority: u8) -> Result<()> {
        self.edit(Edit::Priority(priority), 0)
    }

    fn set_header(
        &mut self,
        _: Handle,
        name: String,
        value: Option<wit::HeaderValue>,
    ) -> Result<()> {
        let value = value.map(lift);
        let bytes = name.len() + value.as_ref().and_then(HeaderValue::as_str).map_or(0, str::len);
        // Each edit is compared with those before it.
        if self.call.effects.edits.len() > 4 * postroad_model::limits::HEADERS {
            return Err(misuse("it edited too many headers"));
        }
        self.edit(Edit::Header(name, value), bytes)
    }

    fn set_content_type(&mut self, _: Handle, content_type: Option<String>) -> Result<()> {
        let bytes = content_type.as_ref().map_or(0, String::len);
        self.edit(Edit::ContentType(content_type), bytes)
    }

    fn set_group(&mut self, _: Handle, group: Option<String>) -> Result<()> {
        let bytes = group.as_ref().map_or(0, String::len);
        self.edit(Edit::Group(group), bytes)
    }

    fn set_body(&mut self, _: Handle, body: Vec<u8>) -> Result<()> {
        let bytes = body.len();
        self.edit(Edit::Body(body.into()), bytes)
    }

    fn copy(&mut self, _: Handle, queue: String, keeps_timers: bool) -> Result<()> {
        let question = self.question()?;
        if !matches!(question.topic, Topic::Admit | Topic::Arrive) {
            return Err(misuse("only `admit` and `arrive` may copy a message"));
        }
        if question.is_sealed() {
            return Err(misuse("an encrypted message cannot be copied on arrival"));
        }
        let (queue, copies) = (parse_queue(&queue).map_err(misuse)?, &mut self.call.effects.copies);
        if copies.iter().all(|copy| copy.queue != queue) {
            copies.push(CopyOrder { queue, keeps_timers });
        }
        if copies.len() > COPIES { Err(crate::answer::too_many_copies().into()) } else { Ok(()) }
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}

fn lower(value: &HeaderValue) -> wit::HeaderValue {
    match value {
        HeaderValue::Integer(number) => wit::HeaderValue::Integer(*number),
        HeaderValue::Float(number) => wit::HeaderValue::Float(*number),
        HeaderValue::Boolean(flag) => wit::HeaderValue::Boolean(*flag),
        text => wit::HeaderValue::Text(text.to_string()),
    }
}

fn lift(value: wit::HeaderValue) -> HeaderValue {
    match value {
        wit::HeaderValue::Text(text) => text.into(),
        wit::HeaderValue::Integer(number) => number.into(),
        wit::HeaderValue::Float(number) => number.into(),
        wit::HeaderValue::Boolean(flag) => flag.into(),
    }
}
