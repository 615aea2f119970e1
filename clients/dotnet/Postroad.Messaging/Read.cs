using System;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Threading;

namespace Postroad.Messaging
{
    /// <summary>Which message to read, how long to wait for it, and whether to take it.</summary>
    internal sealed class Read
    {
        private Read(string parameter, object value, TimeSpan? timeout)
        {
            if (timeout < TimeSpan.Zero && timeout != Timeout.InfiniteTimeSpan)
            {
                throw new ArgumentException("A timeout cannot be negative; use MessageQueue.InfiniteTimeout for none.", nameof(timeout));
            }
            Parameter = parameter;
            Value = value;
            IsSearch = timeout == null;
            var isEndless = timeout < TimeSpan.Zero || timeout >= MessageQueue.InfiniteTimeout;
            Patience = isEndless ? TimeSpan.MaxValue : timeout ?? TimeSpan.Zero;
        }

        /// <summary>The API's parameter that chooses the message, or nothing.</summary>
        internal string Parameter { get; }
        internal object Value { get; }
        internal TimeSpan Patience { get; }
        /// <summary>Whether the caller expects the message to be there, rather than to come.</summary>
        internal bool IsSearch { get; }
        [AllowNull, MaybeNull]
        internal Cursor Cursor { get; private set; }
        /// <summary>Whether the cursor has yet to step.</summary>
        internal bool Steps { get; set; }
        /// <summary>Null for a peek.</summary>
        [AllowNull, MaybeNull]
        internal Scope Scope { get; private set; }
        /// <summary>Takes over the id of the lease, if the program is to confirm the message itself.</summary>
        [AllowNull, MaybeNull]
        internal Action<string> Keeper { get; set; }

        internal static Read First(TimeSpan timeout) => new Read("", "", timeout);

        internal static Read ById(string id, TimeSpan? timeout) => new Read("id", Ids.Checked(id), timeout);

        internal static Read ByCorrelationId(string id, TimeSpan? timeout) => id != ""
            ? new Read("correlation_id", Ids.Correlation(id), timeout)
            : throw new InvalidOperationException("The correlation id is empty; give a message's id, or the text that its sender set.");

        internal static Read At(Cursor cursor, PeekAction action, TimeSpan timeout) =>
            new Read("", "", timeout) { Cursor = cursor ?? throw new ArgumentNullException(nameof(cursor)), Steps = action == PeekAction.Next };

        internal static Read ByLookupId(MessageLookupAction action, long lookupId)
        {
            switch (action)
            {
                case MessageLookupAction.Current:
                    return new Read("lookup", lookupId, null);
                case MessageLookupAction.Next:
                    return new Read("after", lookupId, null);
                case MessageLookupAction.Previous:
                    return new Read("before", lookupId, null);
                case MessageLookupAction.First:
                    return new Read("", "", null);
                case MessageLookupAction.Last:
                    return new Read("last", "true", null);
                default:
                    throw new InvalidEnumArgumentException(nameof(action), (int)action, typeof(MessageLookupAction));
            }
        }

        internal Read Taking(Scope scope)
        {
            Scope = scope;
            return this;
        }
    }
}
