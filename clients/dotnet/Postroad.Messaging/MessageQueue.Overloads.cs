using System;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    // Every way to peek and receive. A wait that runs out throws MessageQueueException with IOTimeout.
    // A search that is given no time, and finds nothing, throws InvalidOperationException.
    public partial class MessageQueue
    {
        /// <summary>
        /// Receives a message, which leaves the queue only when the program confirms it. Until then no
        /// other reader gets it, nor the next of its group in a queue that is ordered.
        /// </summary>
        public HeldMessage Hold() =>
            Hold(InfiniteTimeout);

        /// <inheritdoc cref="Hold()"/>
        public HeldMessage Hold(TimeSpan timeout) =>
            HoldAsync(timeout).Block();

        /// <inheritdoc cref="Hold()"/>
        public Task<HeldMessage> HoldAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            HoldAsync(InfiniteTimeout, cancellationToken);

        /// <inheritdoc cref="Hold()"/>
        public Task<HeldMessage> HoldAsync(TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            HeldMessage.ReceiveAsync(this, Read.First(timeout), cancellationToken);

        public Message Peek() =>
            Peek(InfiniteTimeout);

        public Message Peek(TimeSpan timeout) =>
            PeekAsync(timeout).Block();

        public Message Peek(TimeSpan timeout, Cursor cursor, PeekAction action) =>
            ReadAsync(Read.At(cursor, action, timeout)).Block();

        public Message PeekById(string id) =>
            ReadAsync(Read.ById(id, null)).Block();

        public Message PeekById(string id, TimeSpan timeout) =>
            PeekByIdAsync(id, timeout).Block();

        public Message PeekByCorrelationId(string correlationId) =>
            ReadAsync(Read.ByCorrelationId(correlationId, null)).Block();

        public Message PeekByCorrelationId(string correlationId, TimeSpan timeout) =>
            PeekByCorrelationIdAsync(correlationId, timeout).Block();

        public Message PeekByLookupId(long lookupId) =>
            PeekByLookupId(MessageLookupAction.Current, lookupId);

        public Message PeekByLookupId(MessageLookupAction action, long lookupId) =>
            ReadAsync(Read.ByLookupId(action, lookupId)).Block();

        public Message Receive() =>
            ReadAsync(Read.First(InfiniteTimeout).Taking(Scope.None)).Block();

        public Message Receive(TimeSpan timeout) =>
            ReadAsync(Read.First(timeout).Taking(Scope.None)).Block();

        public Message Receive(TimeSpan timeout, Cursor cursor) =>
            ReadAsync(Read.At(cursor, PeekAction.Current, timeout).Taking(Scope.None)).Block();

        public Message Receive(MessageQueueTransaction transaction) =>
            ReadAsync(Read.First(InfiniteTimeout).Taking(new Scope(transaction))).Block();

        public Message Receive(TimeSpan timeout, MessageQueueTransaction transaction) =>
            ReadAsync(Read.First(timeout).Taking(new Scope(transaction))).Block();

        public Message Receive(TimeSpan timeout, Cursor cursor, MessageQueueTransaction transaction) =>
            ReadAsync(Read.At(cursor, PeekAction.Current, timeout).Taking(new Scope(transaction))).Block();

        public Message Receive(MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.First(InfiniteTimeout).Taking(new Scope(transactionType))).Block();

        public Message Receive(TimeSpan timeout, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.First(timeout).Taking(new Scope(transactionType))).Block();

        public Message Receive(TimeSpan timeout, Cursor cursor, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.At(cursor, PeekAction.Current, timeout).Taking(new Scope(transactionType))).Block();

        public Message ReceiveById(string id) =>
            ReadAsync(Read.ById(id, null).Taking(Scope.None)).Block();

        public Message ReceiveById(string id, TimeSpan timeout) =>
            ReadAsync(Read.ById(id, timeout).Taking(Scope.None)).Block();

        public Message ReceiveById(string id, MessageQueueTransaction transaction) =>
            ReadAsync(Read.ById(id, null).Taking(new Scope(transaction))).Block();

        public Message ReceiveById(string id, TimeSpan timeout, MessageQueueTransaction transaction) =>
            ReadAsync(Read.ById(id, timeout).Taking(new Scope(transaction))).Block();

        public Message ReceiveById(string id, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.ById(id, null).Taking(new Scope(transactionType))).Block();

        public Message ReceiveById(string id, TimeSpan timeout, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.ById(id, timeout).Taking(new Scope(transactionType))).Block();

        public Message ReceiveByCorrelationId(string correlationId) =>
            ReadAsync(Read.ByCorrelationId(correlationId, null).Taking(Scope.None)).Block();

        public Message ReceiveByCorrelationId(string correlationId, TimeSpan timeout) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(Scope.None)).Block();

        public Message ReceiveByCorrelationId(string correlationId, MessageQueueTransaction transaction) =>
            ReadAsync(Read.ByCorrelationId(correlationId, null).Taking(new Scope(transaction))).Block();

        public Message ReceiveByCorrelationId(string correlationId, TimeSpan timeout, MessageQueueTransaction transaction) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(new Scope(transaction))).Block();

        public Message ReceiveByCorrelationId(string correlationId, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.ByCorrelationId(correlationId, null).Taking(new Scope(transactionType))).Block();

        public Message ReceiveByCorrelationId(string correlationId, TimeSpan timeout, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(new Scope(transactionType))).Block();

        public Message ReceiveByLookupId(long lookupId) =>
            ReceiveByLookupId(MessageLookupAction.Current, lookupId, MessageQueueTransactionType.None);

        public Message ReceiveByLookupId(MessageLookupAction action, long lookupId, MessageQueueTransaction transaction) =>
            ReadAsync(Read.ByLookupId(action, lookupId).Taking(new Scope(transaction))).Block();

        public Message ReceiveByLookupId(MessageLookupAction action, long lookupId, MessageQueueTransactionType transactionType) =>
            ReadAsync(Read.ByLookupId(action, lookupId).Taking(new Scope(transactionType))).Block();

        public Task<Message> PeekAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            PeekAsync(InfiniteTimeout, cancellationToken);

        public Task<Message> PeekAsync(TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.First(timeout), cancellationToken);

        public Task<Message> PeekByIdAsync(string id, TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ById(id, timeout), cancellationToken);

        public Task<Message> PeekByCorrelationIdAsync(string correlationId, TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            ReceiveAsync(InfiniteTimeout, cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveAsync(TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.First(timeout).Taking(Scope.None), cancellationToken);

        /// <summary>Cancelling this aborts the transaction.</summary>
        public Task<Message> ReceiveAsync(TimeSpan timeout, MessageQueueTransaction transaction, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.First(timeout).Taking(new Scope(transaction)), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveAsync(TimeSpan timeout, MessageQueueTransactionType transactionType, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.First(timeout).Taking(new Scope(transactionType)), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveByIdAsync(string id, TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ById(id, timeout).Taking(Scope.None), cancellationToken);

        /// <summary>Cancelling this aborts the transaction.</summary>
        public Task<Message> ReceiveByIdAsync(string id, TimeSpan timeout, MessageQueueTransaction transaction, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ById(id, timeout).Taking(new Scope(transaction)), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveByIdAsync(string id, TimeSpan timeout, MessageQueueTransactionType transactionType, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ById(id, timeout).Taking(new Scope(transactionType)), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveByCorrelationIdAsync(string correlationId, TimeSpan timeout, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(Scope.None), cancellationToken);

        /// <summary>Cancelling this aborts the transaction.</summary>
        public Task<Message> ReceiveByCorrelationIdAsync(string correlationId, TimeSpan timeout, MessageQueueTransaction transaction, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(new Scope(transaction)), cancellationToken);

        /// <summary>Cancelling this loses no message.</summary>
        public Task<Message> ReceiveByCorrelationIdAsync(string correlationId, TimeSpan timeout, MessageQueueTransactionType transactionType, CancellationToken cancellationToken = default(CancellationToken)) =>
            ReadAsync(Read.ByCorrelationId(correlationId, timeout).Taking(new Scope(transactionType)), cancellationToken);
    }
}
