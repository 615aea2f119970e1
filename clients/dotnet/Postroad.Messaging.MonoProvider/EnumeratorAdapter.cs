using System;
using Api = Mono.Messaging;

namespace Postroad.Messaging.MonoProvider
{
    internal sealed class EnumeratorAdapter : Api.IMessageEnumerator
    {
        internal EnumeratorAdapter(MessageEnumerator inner) => Inner = inner;

        public Api.IMessage Current => Provider.Read(() => Inner.Current);
        public IntPtr CursorHandle => throw Provider.NoHandles();

        private MessageEnumerator Inner { get; }

        public bool MoveNext() => Provider.Get(() => Inner.MoveNext());

        public bool MoveNext(TimeSpan timeout) => Provider.Get(() => Inner.MoveNext(timeout));

        public Api.IMessage RemoveCurrent() =>
            Provider.Read(() => Inner.RemoveCurrent());

        public Api.IMessage RemoveCurrent(Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.RemoveCurrent(TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage RemoveCurrent(Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.RemoveCurrent((MessageQueueTransactionType)type));

        public Api.IMessage RemoveCurrent(TimeSpan timeout) =>
            Provider.Read(() => Inner.RemoveCurrent(timeout));

        public Api.IMessage RemoveCurrent(TimeSpan timeout, Api.IMessageQueueTransaction transaction) =>
            Provider.Read(() => Inner.RemoveCurrent(timeout, TransactionAdapter.Unwrap(transaction)));

        public Api.IMessage RemoveCurrent(TimeSpan timeout, Api.MessageQueueTransactionType type) =>
            Provider.Read(() => Inner.RemoveCurrent(timeout, (MessageQueueTransactionType)type));

        public void Close() => Inner.Close();

        public void Dispose() => Inner.Dispose();

        public void Dispose(bool disposing)
        {
            if (disposing)
            {
                Dispose();
            }
        }
    }
}
