using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Reflection;
using Api = Mono.Messaging;

namespace Postroad.Messaging.MonoProvider
{
    internal sealed class QueueAdapter : Api.IMessageQueue
    {
        private readonly HashSet<Api.CompletedEventHandler> peekHandlers = new HashSet<Api.CompletedEventHandler>();
        private readonly HashSet<Api.CompletedEventHandler> receiveHandlers = new HashSet<Api.CompletedEventHandler>();

        internal QueueAdapter(MessageQueue inner)
        {
            Inner = inner;
            inner.PeekCompleted += (sender, e) => SendPeekCompleted(e.AsyncResult);
            inner.ReceiveCompleted += (sender, e) => SendReceiveCompleted(e.AsyncResult);
        }

        /// <summary>Mono's MessageQueue subscribes to this, and forgets to subscribe to the other.</summary>
        public event Api.CompletedEventHandler PeekCompleted
        {
            add
            {
                peekHandlers.Add(value);
                var forgotten = value.Method.DeclaringType?.GetMethod("DelegateReceiveCompleted", BindingFlags.Instance | BindingFlags.NonPublic);
                if (forgotten != null)
                {
                    receiveHandlers.Add((Api.CompletedEventHandler)Delegate.CreateDelegate(typeof(Api.CompletedEventHandler), value.Target, forgotten));
                }
            }
            remove => peekHandlers.Remove(value);
        }

        public event Api.CompletedEventHandler ReceiveCompleted
        {
            add => receiveHandlers.Add(value);
            remove => receiveHandlers.Remove(value);
        }

        public bool Authenticate { get => Provider.Get(() => Inner.Authenticate); set => Provider.Do(() => Inner.Authenticate = value); }
        public short BasePriority { get => Provider.Get(() => Inner.BasePriority); set => Provider.Do(() => Inner.BasePriority = value); }
        public Guid Category { get => Provider.Get(() => Inner.Category); set => Provider.Do(() => Inner.Category = value); }
        public bool DenySharedReceive { get => Provider.Get(() => Inner.DenySharedReceive); set => Provider.Do(() => Inner.DenySharedReceive = value); }
        public long MaximumJournalSize { get => Provider.Get(() => Inner.MaximumJournalSize); set => Provider.Do(() => Inner.MaximumJournalSize = value); }
        public long MaximumQueueSize { get => Provider.Get(() => Inner.MaximumQueueSize); set => Provider.Do(() => Inner.MaximumQueueSize = value); }
        public bool UseJournalQueue { get => Provider.Get(() => Inner.UseJournalQueue); set => Provider.Do(() => Inner.UseJournalQueue = value); }
        public bool CanRead => Provider.Get(() => Inner.CanRead);
        public bool CanWrite => Provider.Get(() => Inner.CanWrite);
        public DateTime CreateTime => Provider.Get(() => Inner.CreateTime);
        public Guid Id => Provider.Get(() => Inner.Id);
        public DateTime LastModifyTime => Provider.Get(() => Inner.LastModifyTime);
        public bool Transactional => Provider.Get(() => Inner.Transactional);
        public Api.QueueReference QRef { get => Api.QueueReference.Parse(Inner.Path); set => Inner.Path = Provider.PathOf(value); }
        [AllowNull, MaybeNull]
        public ISynchronizeInvoke SynchronizingObject { get => Inner.SynchronizingObject; set => Inner.SynchronizingObject = value; }
        public IntPtr ReadHandle => throw Provider.NoHandles();
        public IntPtr WriteHandle => throw Provider.NoHandles();

        public Api.EncryptionRequired EncryptionRequired
        {
            get => (Api.EncryptionRequired)Provider.Get(() => Inner.EncryptionRequired);
            set => Provider.Do(() => Inner.EncryptionRequired = (EncryptionRequired)value);
        }

        internal MessageQueue Inner { get; }

        public void Close() => Inner.Close();

        public void Purge() => Provider.Do(Inner.Purge);

        public Api.IMessageEnumerator GetMessageEnumerator() => new EnumeratorAdapter(Inner.GetMessageEnumerator2());

        public void Send(Api.IMessage message) =>
            Provider.Do(() => Inner.Send(((MessageAdapter)message).Inner));

        public void Send(Api.IMessage message, Api.IMessageQueueTransaction transaction) =>
            Provider.Do(() => Inner.Send(((MessageAdapter)message).Inner, TransactionAdapter.Unwrap(transaction)));

        public void Send(Api.IMessage message, Api.MessageQueueTransactionType type) =>
            Provider.Do(() => Inner.Send(((MessageAdapter)message).Inner, (MessageQueueTransactionType)type));

        public Api.IMessage Peek() =>
            Provider.Read(() => Inner.Peek());

        public Api.IMessage Peek(TimeSpan timeout) =>
            Provider.Read(() => Inner.Peek(timeout));

        public Api.IMessage Receive() =>
            Provider.Read(() => Inner.Receive());

        public Api.IMessage Receive(Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.Receive(TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage Receive(Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.Receive((MessageQueueTransactionType)type));

        public Api.IMessage Receive(TimeSpan timeout) =>
            Provider.Read(() => Inner.Receive(timeout));

        public Api.IMessage Receive(TimeSpan timeout, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.Receive(timeout, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage Receive(TimeSpan timeout, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.Receive(timeout, (MessageQueueTransactionType)type));

        public Api.IMessage PeekById(string id) =>
            Provider.Read(() => Inner.PeekById(id));

        public Api.IMessage PeekById(string id, TimeSpan timeout) =>
            Provider.Read(() => Inner.PeekById(id, timeout));

        public Api.IMessage ReceiveById(string id) =>
            Provider.Read(() => Inner.ReceiveById(id));

        public Api.IMessage ReceiveById(string id, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.ReceiveById(id, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage ReceiveById(string id, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.ReceiveById(id, (MessageQueueTransactionType)type));

        public Api.IMessage ReceiveById(string id, TimeSpan timeout) =>
            Provider.Read(() => Inner.ReceiveById(id, timeout));

        public Api.IMessage ReceiveById(string id, TimeSpan timeout, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.ReceiveById(id, timeout, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage ReceiveById(string id, TimeSpan timeout, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.ReceiveById(id, timeout, (MessageQueueTransactionType)type));

        public Api.IMessage PeekByCorrelationId(string id) =>
            Provider.Read(() => Inner.PeekByCorrelationId(id));

        public Api.IMessage PeekByCorrelationId(string id, TimeSpan timeout) =>
            Provider.Read(() => Inner.PeekByCorrelationId(id, timeout));

        public Api.IMessage ReceiveByCorrelationId(string id) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id));

        public Api.IMessage ReceiveByCorrelationId(string id, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage ReceiveByCorrelationId(string id, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id, (MessageQueueTransactionType)type));

        public Api.IMessage ReceiveByCorrelationId(string id, TimeSpan timeout) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id, timeout));

        public Api.IMessage ReceiveByCorrelationId(string id, TimeSpan timeout, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id, timeout, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage ReceiveByCorrelationId(string id, TimeSpan timeout, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.ReceiveByCorrelationId(id, timeout, (MessageQueueTransactionType)type));

        public IAsyncResult BeginPeek() => Inner.BeginPeek();

        public IAsyncResult BeginPeek(TimeSpan timeout) => Inner.BeginPeek(timeout);

        public IAsyncResult BeginPeek(TimeSpan timeout, object state) => Inner.BeginPeek(timeout, state);

        public IAsyncResult BeginPeek(TimeSpan timeout, object state, AsyncCallback callback) => Inner.BeginPeek(timeout, state, callback);

        public Api.IMessage EndPeek(IAsyncResult result) => Provider.Read(() => Inner.EndPeek(result));

        public void SendPeekCompleted(IAsyncResult result) => Raise(peekHandlers, result);

        public IAsyncResult BeginReceive() => Inner.BeginReceive();

        public IAsyncResult BeginReceive(TimeSpan timeout) => Inner.BeginReceive(timeout);

        public IAsyncResult BeginReceive(TimeSpan timeout, object state) => Inner.BeginReceive(timeout, state);

        public IAsyncResult BeginReceive(TimeSpan timeout, object state, AsyncCallback callback) => Inner.BeginReceive(timeout, state, callback);

        public Api.IMessage EndReceive(IAsyncResult result) => Provider.Read(() => Inner.EndReceive(result));

        public void SendReceiveCompleted(IAsyncResult result) => Raise(receiveHandlers, result);

        [return: MaybeNull]
        internal static QueueAdapter Of([AllowNull] MessageQueue queue) => queue == null ? null : new QueueAdapter(queue);

        private void Raise(HashSet<Api.CompletedEventHandler> handlers, IAsyncResult result) =>
            handlers.ToList().ForEach(handler => handler(this, new Api.CompletedEventArgs(result)));
    }
}
