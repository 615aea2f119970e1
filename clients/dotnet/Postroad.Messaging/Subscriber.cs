using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>
    /// Which of a topic's messages a queue gets, and how far behind it may fall. In a pattern, <c>*</c>
    /// stands for any text. It must fit the whole value, and case matters.
    /// </summary>
    public sealed class SubscriberOptions
    {
        private long? quotaBytes;

        /// <summary>The pattern for the label, or null for any.</summary>
        [AllowNull, MaybeNull]
        public string Label { get; set; }

        /// <summary>The headers that a message must have, each with a pattern. Numbers are matched as text, and a bool as <c>true</c> or <c>false</c>.</summary>
        public IDictionary<string, string> Headers { get; } = new SortedDictionary<string, string>(StringComparer.Ordinal);

        /// <summary>The most that waits for the queue on the topic's computer, or null. Later copies are discarded, and counted.</summary>
        public long? QuotaBytes
        {
            get => quotaBytes;
            set => quotaBytes = value < 0 ? throw new ArgumentException("A quota cannot be negative; use null for none.", nameof(value)) : value;
        }

        internal Fields ToFields() => new Fields()
            .With("label", Label)
            .With("headers", Headers.Aggregate(new Fields(), (fields, filter) => fields.With(
                filter.Key, filter.Value ?? throw new ArgumentException($"The pattern for the header \"{filter.Key}\" is null; use * for any value."))))
            .With("quota", QuotaBytes);
    }

    /// <summary>A queue that subscribes to a topic, as it was when the topic was asked.</summary>
    public sealed class Subscriber
    {
        private readonly Json fields;

        internal Subscriber(Json fields, PostroadConnection connection)
        {
            this.fields = fields;
            Queue = new MessageQueue(fields["queue"].Text) { Connection = connection };
            Options.Label = fields["label"].IsNull ? null : fields["label"].Text;
            Options.QuotaBytes = fields["quota"].IsNull ? (long?)null : fields["quota"].Scalar as long? ?? long.MaxValue;
            foreach (var filter in fields["headers"].Members)
            {
                Options.Headers[filter.Key] = filter.Value.Text;
            }
        }

        public MessageQueue Queue { get; }
        /// <summary>A copy. To change the subscription, subscribe again with it.</summary>
        public SubscriberOptions Options { get; } = new SubscriberOptions();
        /// <summary>The user whose rights its copies rest on.</summary>
        public string SubscribedBy => fields["subscribed_by"].Text;
        /// <summary>Whether any messages have yet to reach it.</summary>
        public bool IsBehind => fields["behind"].IsTrue;
        /// <summary>How many. Messages that were sent straight to the queue count too.</summary>
        public long WaitingCount => fields["waiting"].Integer;
        public long WaitingBytes => fields["waiting_bytes"].Integer;
        /// <summary>How long the oldest has waited.</summary>
        public TimeSpan? OldestAge => fields["oldest_age_seconds"].IsNull ? (TimeSpan?)null : TimeSpan.FromSeconds(fields["oldest_age_seconds"].Number);
        public long DiscardedCount => fields["discarded"].Integer;
        public DateTimeOffset? LastDiscardedAt => fields["last_discarded_at"].Time;
        /// <summary>The routers on the way to it.</summary>
        public IReadOnlyList<string> Via => fields["via"].Items.ConvertAll(router => router.Text);
        /// <summary>Why its copies wait or are discarded, or empty.</summary>
        public string Problem => fields["problem"].Text;
    }
}
