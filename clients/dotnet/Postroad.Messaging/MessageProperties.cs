using System;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Linq;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>What a sender sets, on one message or as a queue's defaults.</summary>
    public abstract class MessageProperties
    {
        private static readonly string[] AckNames = { "arrival", "receipt", "no-arrival", "no-receipt" };

        private string label = "";
        private byte[] extension = new byte[0];
        private MessagePriority priority = MessagePriority.Normal;
        private TimeSpan timeToBeReceived = Message.InfiniteTimeout;
        private TimeSpan timeToReachQueue = Message.InfiniteTimeout;
        private bool? useDeadLetterQueue;
        private string contentType = "";
        private string group = "";
        private DateTimeOffset? deliverAt;
        private TimeSpan? deliverAfter;
        /// <summary>Whether the message was read after its time had come, so that forwarding does not schedule it anew.</summary>
        private bool wasDue;

        internal MessageProperties()
        {
        }

        public AcknowledgeTypes AcknowledgeType { get; set; }
        [AllowNull, MaybeNull]
        public MessageQueue AdministrationQueue { get; set; }
        [AllowNull, MaybeNull]
        public MessageQueue ResponseQueue { get; set; }
        public int AppSpecific { get; set; }
        public bool UseAuthentication { get; set; }
        public bool UseEncryption { get; set; }
        public bool UseJournalQueue { get; set; }
        public bool UseTracing { get; set; }

        /// <summary>True unless set, where MSMQ has false.</summary>
        public bool Recoverable { get; set; } = true;

        /// <summary>
        /// If true, every failure leaves a dead letter; if false, none does. If neither this nor
        /// <see cref="UseJournalQueue"/> is set, a message that is refused leaves one.
        /// </summary>
        public bool UseDeadLetterQueue
        {
            get => useDeadLetterQueue == true;
            set => useDeadLetterQueue = value;
        }

        public string Label
        {
            get => label;
            set => label = value ?? throw new ArgumentNullException(nameof(value));
        }

        public byte[] Extension
        {
            get => extension;
            set => extension = value ?? throw new ArgumentNullException(nameof(value));
        }

        public MessagePriority Priority
        {
            get => priority;
            set => priority = value >= MessagePriority.Lowest && value <= MessagePriority.Highest
                ? value
                : throw new ArgumentOutOfRangeException(nameof(value), $"There is no priority {value}; use 0 to 7.");
        }

        public TimeSpan TimeToBeReceived
        {
            get => timeToBeReceived;
            set => timeToBeReceived = Timer(value);
        }

        /// <summary>Unlimited unless set, where MSMQ has four days.</summary>
        public TimeSpan TimeToReachQueue
        {
            get => timeToReachQueue;
            set => timeToReachQueue = Timer(value);
        }

        /// <summary>The application's own properties. They are signed with the message, and never encrypted.</summary>
        public MessageHeaders Headers { get; } = new MessageHeaders();

        /// <summary>The media type of the body, such as <c>application/json</c>, or empty. No formatter sets it.</summary>
        public string ContentType
        {
            get => contentType;
            set => contentType = value ?? throw new ArgumentNullException(nameof(value));
        }

        /// <summary>In a queue that is <see cref="OrderedBy.Group"/>, readers get the messages of one group one at a time. Empty for none.</summary>
        public string Group
        {
            get => group;
            set => group = value ?? throw new ArgumentNullException(nameof(value));
        }

        /// <summary>
        /// No reader gets the message until the clock of its queue's computer shows this time. It travels
        /// at once. A time replaces <see cref="DeliverAfter"/>. On a message that was read, it tells the
        /// time that either gave, and counts for a further send only if the message was not yet due.
        /// </summary>
        public DateTimeOffset? DeliverAt
        {
            get => deliverAt;
            set
            {
                deliverAt = value;
                deliverAfter = value == null ? deliverAfter : null;
                wasDue = false;
            }
        }

        /// <summary>
        /// No reader gets the message for this long after its send, whatever any clock shows. It travels
        /// at once. A delay replaces <see cref="DeliverAt"/>.
        /// </summary>
        public TimeSpan? DeliverAfter
        {
            get => deliverAfter;
            set
            {
                deliverAfter = value < TimeSpan.Zero ? throw new ArgumentException("A delay cannot be negative; use null for none.", nameof(value)) : value;
                deliverAt = value == null ? deliverAt : null;
            }
        }

        /// <summary>Has no effect: every message names its sender.</summary>
        public bool AttachSenderId { get; set; } = true;
        /// <summary>Has no effect.</summary>
        public EncryptionAlgorithm EncryptionAlgorithm { get; set; } = EncryptionAlgorithm.Rc2;
        /// <summary>Has no effect.</summary>
        public HashAlgorithm HashAlgorithm { get; set; } = HashAlgorithm.Sha512;
        /// <summary>Has no effect.</summary>
        [AllowNull, MaybeNull]
        public MessageQueue TransactionStatusQueue { get; set; }

        private string Journal =>
            UseJournalQueue ? (UseDeadLetterQueue ? "both" : "positive")
            : UseDeadLetterQueue ? "negative"
            : useDeadLetterQueue.HasValue ? "none" : "auto";

        internal Fields ToFields() => new Fields()
            .With("label", Label)
            .With("priority", (int)Priority)
            .With("extension_base64", Extension)
            .With("app_specific", unchecked((uint)AppSpecific))
            .With("response_queue", ResponseQueue?.Path)
            .With("admin_queue", AdministrationQueue?.Path)
            .With("ack", AckNames.Where((name, bit) => ((int)AcknowledgeType & (1 << bit)) != 0))
            .With("journal", Journal)
            .With("express", !Recoverable)
            .With("trace", UseTracing)
            .With("encrypted", UseEncryption)
            .With("authenticated", UseAuthentication)
            .WithAny("headers", Headers.Count == 0 ? null : Headers.ToFields())
            .WithAny("content_type", ContentType == "" ? null : ContentType)
            .WithAny("group", Group == "" ? null : Group)
            .WithAny("deliver_at", wasDue ? null : DeliverAt?.UtcDateTime.ToString("o", CultureInfo.InvariantCulture))
            .WithAny("deliver_after_seconds", DeliverAfter?.TotalSeconds)
            .With("time_to_reach_queue_seconds", Seconds(TimeToReachQueue))
            .With("time_to_be_received_seconds", Seconds(TimeToBeReceived));

        internal void ReadFields(Json fields, PostroadConnection connection)
        {
            Label = fields["label"].Text;
            Priority = (MessagePriority)fields["priority"].Integer;
            Extension = fields["extension_base64"].Bytes;
            AppSpecific = unchecked((int)fields["app_specific"].Integer);
            ResponseQueue = MessageQueue.Named(fields["response_queue"], connection);
            AdministrationQueue = MessageQueue.Named(fields["admin_queue"], connection);
            var acks = fields["ack"].Items.Select(ack => Array.IndexOf(AckNames, ack.Text));
            AcknowledgeType = (AcknowledgeTypes)acks.Where(bit => bit >= 0).Sum(bit => 1 << bit);
            var journal = fields["journal"].Text;
            UseJournalQueue = journal == "positive" || journal == "both";
            useDeadLetterQueue = journal == "auto" ? (bool?)null : journal == "negative" || journal == "both";
            Recoverable = !fields["express"].IsTrue;
            UseTracing = fields["trace"].IsTrue;
            UseEncryption = fields["encrypted"].IsTrue;
            UseAuthentication = fields["authenticated"].IsTrue;
            TimeToReachQueue = Timer(fields["time_to_reach_queue_seconds"]);
            TimeToBeReceived = Timer(fields["time_remaining_seconds"]);
            Headers.Read(fields["headers"]);
            ContentType = fields["content_type"].Text;
            Group = fields["group"].Text;
            DeliverAt = fields["deliver_at"].Time;
            // A scheduled message arrives a second time when it is due.
            wasDue = DeliverAt <= fields["arrived_at"].Time;
        }

        private static double? Seconds(TimeSpan timer) => timer == Message.InfiniteTimeout ? (double?)null : timer.TotalSeconds;

        private static TimeSpan Timer(Json seconds) =>
            seconds.IsNull ? Message.InfiniteTimeout : TimeSpan.FromSeconds(Math.Min(seconds.Number, uint.MaxValue));

        private static TimeSpan Timer(TimeSpan value) =>
            value < TimeSpan.Zero ? throw new ArgumentException("A time limit cannot be negative; use Message.InfiniteTimeout for none.", nameof(value))
            : value > Message.InfiniteTimeout ? Message.InfiniteTimeout : value;
    }

    /// <summary>The properties of what a queue sends that is not a <see cref="Message"/>.</summary>
    public class DefaultPropertiesToSend : MessageProperties
    {
        internal MessageProperties Copy() => (MessageProperties)MemberwiseClone();
    }
}
