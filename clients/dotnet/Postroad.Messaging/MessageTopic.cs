using System;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>
    /// Gives each queue that subscribes, on any computer, a copy of what is sent to it: MSMQ's distribution
    /// list. It is named like a queue, or <c>FormatName:DL=GUID</c>. A <see cref="MessageQueue"/> of either
    /// name sends to it too. Safe for many threads.
    /// </summary>
    public sealed class MessageTopic
    {
        private Json known = Json.Null;

        public MessageTopic(string path) => Queue = string.IsNullOrWhiteSpace(path)
            ? throw new ArgumentException("A topic needs a path; write it like .\\private$\\prices.", nameof(path))
            : new MessageQueue(path, QueueAccessMode.Send);

        /// <summary>The topic as a queue to send to: for its formatter, defaults and permissions, or as a response queue.</summary>
        public MessageQueue Queue { get; }
        public string Path => Queue.Path;

        /// <inheritdoc cref="MessageQueue.Connection"/>
        public PostroadConnection Connection
        {
            get => Queue.Connection;
            set
            {
                Queue.Connection = value;
                Refresh();
            }
        }

        /// <summary><c>DL=GUID</c>.</summary>
        public string FormatName => Info["format_name"].Text;
        /// <summary>Whether it takes only messages sent in transactions, and only transactional subscribers.</summary>
        public bool Transactional => Info["transactional"].IsTrue;
        public DateTime CreateTime => Info["created_at"].LocalTime;

        private Json Info => known.IsNull ? (known = Show()) : known;
        private string Route => "topics/" + Uri.EscapeDataString(Path);

        public static MessageTopic Create(string path, bool transactional = false)
        {
            var topic = new MessageTopic(path);
            var body = new Fields().With("transactional", transactional).ToString();
            topic.known = topic.Connection.CallAsync(new Request("PUT", topic.Route) { Body = body }).Block();
            return topic;
        }

        /// <summary>Ends its subscriptions too. Copies that are on their way still arrive.</summary>
        public static void Delete(string path) => PostroadConnection.Default.CallAsync(new Request("DELETE", new MessageTopic(path).Route)).Block();

        /// <summary>False for a queue, too.</summary>
        public static bool Exists(string path)
        {
            try
            {
                return PostroadConnection.Default.CallAsync(new Request("GET", Request.QueuePath(new MessageTopic(path).Path))).Block()["kind"].Text == "topic";
            }
            catch (MessageQueueException failure) when (failure.MessageQueueErrorCode == MessageQueueErrorCode.QueueNotFound)
            {
                return false;
            }
        }

        /// <summary>The topics of a computer that the user may see.</summary>
        public static MessageTopic[] GetTopicsByMachine(string machineName) =>
            PostroadConnection.Default.CallAsync(new Request("GET", "topics").With("computer", machineName)).Block()["topics"].Items
                .Select(topic => new MessageTopic(topic["path"].Text) { known = topic }).ToArray();

        /// <summary>Who subscribes now, and how far behind each is.</summary>
        public Subscriber[] GetSubscribers() => Show()["subscribers"].Items.Select(fields => new Subscriber(fields, Connection)).ToArray();

        /// <summary>Has a queue, or another topic, get a copy of each later message.</summary>
        public void Subscribe(string queuePath) => Subscribe(queuePath, new SubscriberOptions());

        /// <summary>
        /// Has a queue, or another topic, get a copy of each later message that fits. If it subscribes already,
        /// its options are replaced. The user needs the rights to receive from the topic and to send to the queue.
        /// </summary>
        public void Subscribe(string queuePath, SubscriberOptions options)
        {
            var body = (options ?? throw new ArgumentNullException(nameof(options))).ToFields().ToString();
            Connection.Warn(Connection.CallAsync(new Request("PUT", RouteOf(queuePath)) { Body = body, IsRepeatable = true }).Block());
        }

        /// <summary>
        /// Copies that are on their way still arrive. If the queue does not subscribe,
        /// <see cref="MessageQueueException.Error"/> is <c>subscriber_not_found</c>.
        /// </summary>
        public void Unsubscribe(string queuePath) => Connection.CallAsync(new Request("DELETE", RouteOf(queuePath))).Block();

        public void Send(object obj) => Queue.Send(obj);

        public void Send(object obj, string label) => Queue.Send(obj, label);

        public void Send(object obj, MessageQueueTransaction transaction) => Queue.Send(obj, transaction);

        public void Send(object obj, MessageQueueTransactionType transactionType) => Queue.Send(obj, transactionType);

        public void Send(object obj, string label, MessageQueueTransaction transaction) => Queue.Send(obj, label, transaction);

        public void Send(object obj, string label, MessageQueueTransactionType transactionType) => Queue.Send(obj, label, transactionType);

        /// <inheritdoc cref="MessageQueue.SendAsync(object, CancellationToken)"/>
        public Task SendAsync(object obj, CancellationToken cancellationToken = default(CancellationToken)) => Queue.SendAsync(obj, cancellationToken);

        /// <inheritdoc cref="MessageQueue.SendAsync(object, MessageQueueTransactionType, CancellationToken)"/>
        public Task SendAsync(object obj, MessageQueueTransactionType transactionType, CancellationToken cancellationToken = default(CancellationToken)) =>
            Queue.SendAsync(obj, transactionType, cancellationToken);

        /// <inheritdoc cref="MessageQueue.SendAsync(object, MessageQueueTransaction, CancellationToken)"/>
        public Task SendAsync(object obj, MessageQueueTransaction transaction, CancellationToken cancellationToken = default(CancellationToken)) =>
            Queue.SendAsync(obj, transaction, cancellationToken);

        /// <summary>Forgets the properties, which are remembered once read.</summary>
        public void Refresh() => known = Json.Null;

        private Json Show() => Connection.CallAsync(new Request("GET", Route)).Block();

        private string RouteOf(string queuePath) => string.IsNullOrWhiteSpace(queuePath)
            ? throw new ArgumentException("A subscriber needs a path; write it like shop1\\private$\\prices.", nameof(queuePath))
            : Route + "/subscribers/" + Uri.EscapeDataString(queuePath);
    }
}
