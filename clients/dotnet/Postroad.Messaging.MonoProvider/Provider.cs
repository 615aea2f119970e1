using System;
using System.Linq;
using System.Reflection;
using Api = Mono.Messaging;

namespace Postroad.Messaging.MonoProvider
{
    /// <summary>Puts Postroad behind Mono's System.Messaging.</summary>
    internal sealed class Provider : Api.IMessagingProvider
    {
        public bool Exists(Api.QueueReference queue) => Get(() => MessageQueue.Exists(PathOf(queue)));

        public Api.IMessageQueue CreateMessageQueue(Api.QueueReference queue, bool transactional) =>
            new QueueAdapter(Get(() => MessageQueue.Create(PathOf(queue), transactional)));

        public Api.IMessageQueue GetMessageQueue(Api.QueueReference queue) => new QueueAdapter(new MessageQueue(PathOf(queue)));

        public void DeleteQueue(Api.QueueReference queue) => Do(() => MessageQueue.Delete(PathOf(queue)));

        public Api.IMessageQueue[] GetPublicQueues() =>
            Get(() => MessageQueue.GetPublicQueues()).Select(queue => new QueueAdapter(queue)).ToArray<Api.IMessageQueue>();

        public Api.IMessage CreateMessage() => new MessageAdapter();

        public Api.IMessageQueueTransaction CreateMessageQueueTransaction() => new TransactionAdapter();

        /// <summary>Mono splits a path at its first backslash, and takes one that has none for a local queue's name.</summary>
        internal static string PathOf(Api.QueueReference queue)
        {
            var isWhole = new[] { "FormatName:", "Label:" }.Any(prefix => queue.Queue?.StartsWith(prefix, StringComparison.OrdinalIgnoreCase) == true);
            return isWhole ? queue.Queue ?? "" : queue.ToString();
        }

        internal static Api.IMessage Read(Func<Message> read) => new MessageAdapter(Get(read));

        internal static void Do(Action action) => Get(() =>
        {
            action();
            return true;
        });

        internal static T Get<T>(Func<T> get)
        {
            try
            {
                return get();
            }
            catch (MessageQueueException failure)
            {
                throw ToMono(failure);
            }
        }

        internal static Exception NoHandles() => new NotSupportedException("Postroad has no native handles; use the methods of MessageQueue.");

        /// <summary>
        /// Mono turns a provider's own exceptions into two codes, while programs test for IOTimeout
        /// and the like. The constructor that takes any code is not public.
        /// </summary>
        private static Exception ToMono(MessageQueueException failure)
        {
            var library = AppDomain.CurrentDomain.GetAssemblies().FirstOrDefault(loaded => loaded.GetName().Name == "System.Messaging");
            var code = library?.GetType("System.Messaging.MessageQueueErrorCode");
            var constructor = code == null ? null : library?.GetType("System.Messaging.MessageQueueException")
                ?.GetConstructor(BindingFlags.Instance | BindingFlags.NonPublic, null, new[] { code, typeof(string) }, null);
            return code == null || constructor == null
                ? new Api.MonoMessagingException(failure.Message, failure)
                : (Exception)constructor.Invoke(new[] { Enum.ToObject(code, (int)failure.MessageQueueErrorCode), failure.Message });
        }
    }

    internal sealed class TransactionAdapter : Api.IMessageQueueTransaction
    {
        private readonly MessageQueueTransaction inner = new MessageQueueTransaction();

        public Api.MessageQueueTransactionStatus Status => (Api.MessageQueueTransactionStatus)inner.Status;

        public void Begin() => inner.Begin();

        public void Commit() => Provider.Do(inner.Commit);

        public void Abort() => inner.Abort();

        public void Dispose() => inner.Dispose();

        internal static MessageQueueTransaction Unwrap(Api.IMessageQueueTransaction transaction) => ((TransactionAdapter)transaction).inner;
    }
}
