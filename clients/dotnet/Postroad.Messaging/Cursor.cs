using System;
using System.Collections;
using System.Diagnostics.CodeAnalysis;
using System.Threading;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>A place in a queue that moves toward its end. It closes with its queue.</summary>
    public sealed class Cursor : IDisposable
    {
        private readonly MessageQueue queue;
        private readonly PostroadConnection connection;
        private readonly string route;
        /// <summary>Null if it uses the queue's exclusive reader.</summary>
        [AllowNull, MaybeNull]
        private readonly Lease reader;
        private readonly CancellationTokenRegistration closesWithQueue;
        private int closings;

        internal Cursor(MessageQueue queue, string route, [AllowNull] Lease reader)
        {
            this.queue = queue;
            this.route = route;
            this.reader = reader;
            connection = queue.Connection;
            closesWithQueue = queue.Closing.Register(Close);
        }

        public void Close()
        {
            if (Interlocked.Increment(ref closings) == 1)
            {
                closesWithQueue.Dispose();
                (reader?.EndAsync("DELETE", "") ?? connection.TryOnceAsync(new Request("DELETE", route))).Block();
            }
        }

        public void Dispose() => Close();

        internal string RouteIn(MessageQueue asking) =>
            closings > 0 ? throw new ObjectDisposedException(nameof(Cursor))
            : asking == queue ? route
            : throw new InvalidOperationException("The cursor belongs to another MessageQueue; create one on this.");
    }

    /// <summary>Walks through a queue as it is at each step.</summary>
    public class MessageEnumerator : IEnumerator, IDisposable
    {
        private readonly MessageQueue queue;
        [AllowNull, MaybeNull]
        private Cursor cursor;
        /// <summary>Null after a removal, when the cursor is just before the next message.</summary>
        [AllowNull, MaybeNull]
        private Message current;

        internal MessageEnumerator(MessageQueue queue) => this.queue = queue;

        /// <summary>After a removal, the message that followed.</summary>
        public Message Current => current ?? (current = queue.Peek(TimeSpan.Zero, Started, PeekAction.Current));

        object IEnumerator.Current => Current;

        private Cursor Started => cursor ?? throw new InvalidOperationException("The enumerator is not on a message; call MoveNext first.");

        public bool MoveNext() => MoveNext(TimeSpan.Zero);

        /// <summary>At the end of the queue, it returns false and goes back to the front.</summary>
        public bool MoveNext(TimeSpan timeout)
        {
            try
            {
                cursor = cursor ?? queue.CreateCursor();
                current = queue.Peek(timeout, cursor, current == null ? PeekAction.Current : PeekAction.Next);
                return true;
            }
            catch (MessageQueueException failure) when (failure.MessageQueueErrorCode == MessageQueueErrorCode.IOTimeout)
            {
                Close();
                return false;
            }
        }

        public Message RemoveCurrent() => RemoveCurrent(TimeSpan.Zero);

        public Message RemoveCurrent(MessageQueueTransaction transaction) => RemoveCurrent(TimeSpan.Zero, transaction);

        public Message RemoveCurrent(MessageQueueTransactionType transactionType) => RemoveCurrent(TimeSpan.Zero, transactionType);

        public Message RemoveCurrent(TimeSpan timeout) => Removed(queue.Receive(timeout, Started));

        public Message RemoveCurrent(TimeSpan timeout, MessageQueueTransaction transaction) => Removed(queue.Receive(timeout, Started, transaction));

        public Message RemoveCurrent(TimeSpan timeout, MessageQueueTransactionType transactionType) => Removed(queue.Receive(timeout, Started, transactionType));

        public void Reset() => Close();

        public void Close()
        {
            cursor?.Close();
            cursor = null;
            current = null;
        }

        public void Dispose()
        {
            Close();
            GC.SuppressFinalize(this);
        }

        private Message Removed(Message message)
        {
            current = null;
            return message;
        }
    }
}
