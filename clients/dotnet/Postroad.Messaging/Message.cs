using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using System.Text;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>A message to send, or one that was read with all its properties.</summary>
    public class Message : MessageProperties, IDisposable
    {
        public static readonly TimeSpan InfiniteTimeout = TimeSpan.FromSeconds(uint.MaxValue);

        private static readonly Dictionary<string, Acknowledgment> Classes = new Dictionary<string, Acknowledgment>
        {
            ["ack_reach_queue"] = Acknowledgment.ReachQueue,
            ["ack_receive"] = Acknowledgment.Receive,
            ["nack_bad_dst_q"] = Acknowledgment.BadDestinationQueue,
            ["nack_purged"] = Acknowledgment.Purged,
            ["nack_reach_queue_timeout"] = Acknowledgment.ReachQueueTimeout,
            ["nack_q_exceed_quota"] = Acknowledgment.QueueExceedMaximumSize,
            ["nack_access_denied"] = Acknowledgment.AccessDenied,
            ["nack_hop_count_exceeded"] = Acknowledgment.HopCountExceeded,
            ["nack_bad_signature"] = Acknowledgment.BadSignature,
            ["nack_bad_encryption"] = Acknowledgment.BadEncryption,
            ["nack_not_transactional_q"] = Acknowledgment.NotTransactionalQueue,
            ["nack_not_transactional_msg"] = Acknowledgment.NotTransactionalMessage,
            ["nack_plugin_refused"] = Acknowledgment.PluginRefused,
            ["nack_unsupported"] = Acknowledgment.Unsupported,
            ["nack_q_deleted"] = Acknowledgment.QueueDeleted,
            ["nack_q_purged"] = Acknowledgment.QueuePurged,
            ["nack_receive_timeout"] = Acknowledgment.ReceiveTimeout,
            ["nack_receive_timeout_at_sender"] = Acknowledgment.ReceiveTimeoutAtSender,
            ["nack_receive_rejected"] = Acknowledgment.ReceiveRejected,
        };

        private readonly Json delivery = Json.Null;
        [AllowNull, MaybeNull]
        private readonly MessageQueue destination;
        [AllowNull, MaybeNull]
        private object body;
        private Stream bodyStream = new MemoryStream();
        private string correlationId = "";
        private string id = "";
        private bool awaitsCommit;

        public Message()
        {
        }

        public Message(object body)
            : this(body, new XmlMessageFormatter())
        {
        }

        public Message(object body, IMessageFormatter formatter)
        {
            Body = body;
            Formatter = formatter;
        }

        internal Message(Json fields, PostroadConnection connection, IMessageFormatter formatter)
        {
            ReadFields(fields, connection);
            delivery = fields;
            destination = MessageQueue.Named(fields["destination"], connection);
            var bytes = fields["body_base64"].Bytes;
            bodyStream.Write(bytes, 0, bytes.Length);
            bodyStream.Position = 0;
            BodyType = unchecked((int)fields["body_type"].Integer);
            id = Ids.InMsmqForm(fields["id"].Text);
            correlationId = Ids.Correlation(fields["correlation_id"].Text);
            Formatter = formatter;
        }

        [AllowNull, MaybeNull]
        public IMessageFormatter Formatter { get; set; }
        public int BodyType { get; set; }

        [AllowNull, MaybeNull]
        public object Body
        {
            get
            {
                if (body == null && !delivery.IsNull)
                {
                    var formatter = Formatter ?? throw new InvalidOperationException("The message has no formatter; set one, or read BodyStream.");
                    body = formatter.Read(this);
                }
                return body;
            }
            set => body = value;
        }

        /// <summary>The body's bytes. All of the stream is sent, wherever its position is.</summary>
        [AllowNull]
        public Stream BodyStream
        {
            get => bodyStream;
            set
            {
                bodyStream = value ?? new MemoryStream();
                body = null;
            }
        }

        /// <summary>Empty until the message is sent. In a transaction, it is known after the commit.</summary>
        public string Id => !awaitsCommit ? id : throw new InvalidOperationException(
            "A message that is sent in a transaction gets its id at the commit; read Id after Commit.");

        /// <summary>A message's <see cref="Id"/>, or any text up to 255 bytes in UTF-8, such as a <see cref="Guid"/>'s.</summary>
        public string CorrelationId
        {
            get => correlationId;
            set => correlationId = Ids.Correlation(value);
        }

        /// <summary>
        /// <see cref="CorrelationId"/> as MSMQ's twenty bytes, <c>GUID\NUMBER</c>, even if it is text.
        /// A search finds the message by either.
        /// </summary>
        public string MsmqCorrelationId => Ids.InMsmqForm(correlationId);

        public Acknowledgment Acknowledgment => Classes.TryGetValue(Delivered("class").Text, out var known) ? known : Acknowledgment.None;
        public MessageType MessageType =>
            Delivered("class").Text == "normal" ? MessageType.Normal
            : Delivered("class").Text == "report" ? MessageType.Report : MessageType.Acknowledgment;
        public DateTime SentTime => Delivered("sent_at").LocalTime;
        public DateTime ArrivedTime => Delivered("arrived_at").LocalTime;
        public bool Authenticated => Delivered("authenticated").IsTrue;
        public MessageQueue DestinationQueue => destination ?? throw NotRead();
        public long LookupId => Delivered("lookup_id").Integer;
        public string SourceMachine => Delivered("source_computer").Text;
        public bool IsFirstInTransaction => Delivered("first_in_transaction").IsTrue;
        public bool IsLastInTransaction => Delivered("last_in_transaction").IsTrue;
        public string TransactionId => Ids.InMsmqForm(Delivered("transaction_id").Text);

        /// <summary><see cref="Sender"/> in UTF-8, where MSMQ has a Windows SID.</summary>
        public byte[] SenderId => Encoding.UTF8.GetBytes(Sender);
        /// <summary>The user who sent the message, as <c>name@computer</c>.</summary>
        public string Sender => Delivered("sender").Text;
        /// <summary>For a subscriber's copy, the topic that made it. Otherwise null.</summary>
        [MaybeNull]
        public MessageTopic Topic => Delivered("topic").IsNull ? null : new MessageTopic(delivery["topic"].Text) { Connection = DestinationQueue.Connection };
        /// <summary>For a copy that a plugin made, the path of the queue that the message itself was for. Otherwise null.</summary>
        [MaybeNull]
        public string CopyOf => Delivered("copy_of").IsNull ? null : delivery["copy_of"].Text;
        /// <summary>
        /// For a subscriber's copy, the user who published it. Otherwise empty. If that was on another
        /// computer than the topic's, this rests on the word of the topic's, which is the <see cref="Sender"/>.
        /// </summary>
        public string Publisher => !Delivered("publisher").IsNull ? delivery["publisher"].Text : delivery["topic"].IsNull ? "" : Sender;
        /// <summary>For a dead letter or a negative acknowledgment, what went wrong, in words.</summary>
        public string Reason => Delivered("reason").Text;
        /// <summary>Whether this dead letter may have been delivered after all.</summary>
        public bool InDoubt => Delivered("in_doubt").IsTrue;
        /// <summary>How often a receive of the message was aborted.</summary>
        public long AbortCount => Delivered("abort_count").Integer;
        /// <summary>The W3C parent for the spans of whoever processes the message, or empty.</summary>
        public string TraceParent => Delivered("traceparent").Text;
        /// <summary>The W3C state that goes with <see cref="TraceParent"/>, or empty.</summary>
        public string TraceState => Delivered("tracestate").Text;

        /// <summary>Not sent: the computer signs and encrypts with its own keys.</summary>
        public string AuthenticationProviderName { get; set; } = "";
        /// <inheritdoc cref="AuthenticationProviderName"/>
        public CryptographicProviderType AuthenticationProviderType { get; set; } = CryptographicProviderType.RsaFull;
        /// <inheritdoc cref="AuthenticationProviderName"/>
        public byte[] DestinationSymmetricKey { get; set; } = new byte[0];
        /// <inheritdoc cref="AuthenticationProviderName"/>
        public byte[] DigitalSignature { get; set; } = new byte[0];
        /// <inheritdoc cref="AuthenticationProviderName"/>
        public byte[] SenderCertificate { get; set; } = new byte[0];
        /// <summary>Must stay empty, since there are no connector applications.</summary>
        public Guid ConnectorType { get; set; }
        /// <summary>The number by which MSMQ's protocol has always called itself.</summary>
        public long SenderVersion => 0x10;

        /// <summary>Does nothing, as a message holds nothing but memory.</summary>
        public void Dispose() => GC.SuppressFinalize(this);

        /// <summary>Writes the body, and gives it with <paramref name="properties"/> as the API takes them.</summary>
        internal Fields ToDraft(MessageProperties properties)
        {
            if (ConnectorType != Guid.Empty)
            {
                throw new NotSupportedException("Postroad has no connector applications; leave ConnectorType empty.");
            }
            var value = body;
            if (value != null)
            {
                (Formatter ?? new XmlMessageFormatter()).Write(this, value);
                body = value;
            }
            var fields = properties.ToFields()
                .With("body_base64", BodyBytes())
                .With("body_type", unchecked((uint)BodyType))
                .With("correlation_id", correlationId == "" ? null : correlationId);
            return Tracing.AddTo(fields);
        }

        internal byte[] BodyBytes()
        {
            if (bodyStream is MemoryStream memory)
            {
                return memory.ToArray();
            }
            var copy = new MemoryStream();
            if (!bodyStream.CanSeek)
            {
                // It can be read only once, and the message may be sent again.
                bodyStream.CopyTo(copy);
                bodyStream = copy;
                return copy.ToArray();
            }
            var position = bodyStream.Position;
            bodyStream.Position = 0;
            bodyStream.CopyTo(copy);
            bodyStream.Position = position;
            return copy.ToArray();
        }

        internal void AwaitCommit() => awaitsCommit = true;

        internal void Identify(Json sent)
        {
            id = Ids.InMsmqForm(sent["id"].Text);
            awaitsCommit = false;
        }

        private static InvalidOperationException NotRead() =>
            new InvalidOperationException("Only a message that was read from a queue has this property; peek or receive it.");

        private Json Delivered(string field) => delivery.IsNull ? throw NotRead() : delivery[field];
    }
}
