using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    // Creating, finding and configuring queues. Properties are remembered until Refresh.
    public partial class MessageQueue
    {
        private const long Kilobyte = 1024;
        /// <summary>In the order of <see cref="Messaging.EncryptionRequired"/>.</summary>
        private static readonly string[] Privacies = { "clear", "either", "encrypted" };
        /// <summary>In the order of <see cref="Messaging.OrderedBy"/>.</summary>
        private static readonly string[] Orders = { "", "group", "source" };

        private Json known = Json.Null;

        public bool Transactional => Info["transactional"].IsTrue;
        public DateTime CreateTime => Info["created_at"].LocalTime;
        public DateTime LastModifyTime => Info["modified_at"].LocalTime;

        /// <summary>The GUID of a public queue; empty for any other.</summary>
        public Guid Id => Info["kind"].Text == "public" ? Guid.Parse(Info["format_name"].Text.Split('=')[1]) : Guid.Empty;

        public string FormatName => path.StartsWith(FormatNamePrefix, StringComparison.OrdinalIgnoreCase)
            ? path.Substring(FormatNamePrefix.Length)
            : Info["format_name"].Text;

        public string MachineName
        {
            get => PathParts[0];
            set => Path = value + "\\" + (path == "" ? "" : QueueName);
        }

        public string QueueName
        {
            get => PathParts[1];
            set => Path = (path == "" ? "." : MachineName) + "\\" + value;
        }

        public string Label
        {
            get => Info["label"].Text;
            set => Set("label", value ?? throw new ArgumentNullException(nameof(value)));
        }

        public bool Authenticate
        {
            get => Info["require_authentication"].IsTrue;
            set => Set("require_authentication", value);
        }

        public short BasePriority
        {
            get => (short)Info["base_priority"].Integer;
            set => Set("base_priority", value);
        }

        public Guid Category
        {
            get => Info["type"].Guid;
            set => Set("type", value == Guid.Empty ? null : value.ToString());
        }

        public EncryptionRequired EncryptionRequired
        {
            get => (EncryptionRequired)Array.IndexOf(Privacies, Info["privacy"].Text);
            set => Set("privacy", Privacies[(int)value]);
        }

        public bool UseJournalQueue
        {
            get => Info["journal"].IsTrue;
            set => Set("journal", value);
        }

        /// <summary>In kilobytes.</summary>
        public long MaximumQueueSize
        {
            get => Kilobytes(Info["quota"]);
            set => Set("quota", Bytes(value));
        }

        /// <summary>In kilobytes.</summary>
        public long MaximumJournalSize
        {
            get => Kilobytes(Info["journal_quota"]);
            set => Set("journal_quota", Bytes(value));
        }

        /// <summary>
        /// The next message of a group waits until the one before has left the queue. So readers in a pool
        /// keep the order if they use <see cref="Hold()"/> or a <see cref="MessageQueueTransaction"/>.
        /// </summary>
        public OrderedBy OrderedBy
        {
            get => (OrderedBy)Array.IndexOf(Orders, Info["ordered_by"].Text);
            set => Set("ordered_by", value == OrderedBy.None ? null : Orders.ElementAtOrDefault((int)value)
                ?? throw new InvalidEnumArgumentException(nameof(value), (int)value, typeof(OrderedBy)));
        }

        /// <summary>Always empty: there is no multicast.</summary>
        public string MulticastAddress
        {
            get => "";
            set
            {
                if (!string.IsNullOrEmpty(value))
                {
                    throw new NotSupportedException("Postroad has no multicast; send to a comma list of queues.");
                }
            }
        }

        private Json Info => known.IsNull ? (known = Connection.CallAsync(new Request("GET", Route)).Block()) : known;

        /// <summary>The computer and the rest. A path or a direct name tells them even if its computer is away.</summary>
        private string[] PathParts
        {
            get
            {
                var parts = path.Split(new[] { '\\' }, 2);
                var words = parts[0].Split(new[] { ':' }, 3);
                if (parts.Length == 2 && (words.Length == 1 || words.Length == 3))
                {
                    return new[] { words[words.Length - 1], parts[1] };
                }
                return Info["path"].Text.Split(new[] { '\\' }, 2);
            }
        }

        public static MessageQueue Create(string path) => Create(path, false);

        public static MessageQueue Create(string path, bool transactional)
        {
            var queue = At(path);
            var body = new Fields().With("transactional", transactional).ToString();
            queue.known = queue.Connection.CallAsync(new Request("PUT", queue.Route) { Body = body }).Block();
            return queue;
        }

        public static void Delete(string path) => PostroadConnection.Default.CallAsync(new Request("DELETE", At(path).Route)).Block();

        /// <summary>Works for format names and for the queues of other computers too.</summary>
        public static bool Exists(string path)
        {
            try
            {
                return !At(path).Info.IsNull;
            }
            catch (MessageQueueException failure) when (failure.MessageQueueErrorCode == MessageQueueErrorCode.QueueNotFound)
            {
                return false;
            }
        }

        public static Guid GetMachineId(string machineName)
        {
            var connection = PostroadConnection.Default;
            var computers = connection.CallAsync(new Request("GET", "computers")).Block()["computers"].Items;
            var name = ComputerName(machineName);
            var found = computers.FirstOrDefault(computer => IsSame(computer["name"].Text, name));
            return found?["id"].Guid ?? throw new MessageQueueException(
                MessageQueueErrorCode.MachineNotFound, "computer_not_found", $"No member is named {name}; check the name against the members of the cluster.");
        }

        public static MessageQueue[] GetPrivateQueuesByMachine(string machineName) =>
            List(new Request("GET", "queues").With("computer", machineName), queue => queue["kind"].Text == "private");

        public static MessageQueue[] GetPublicQueues() => Public(queue => true);

        public static MessageQueue[] GetPublicQueuesByCategory(Guid category) => Public(queue => queue["type"].Guid == category);

        public static MessageQueue[] GetPublicQueuesByLabel(string label) => Public(queue => queue["label"].Text == label);

        public static MessageQueue[] GetPublicQueuesByMachine(string machineName) => GetPublicQueues(new MessageQueueCriteria { MachineName = machineName });

        public static MessageQueue[] GetPublicQueues(MessageQueueCriteria criteria)
        {
            var machine = criteria.MachineName == null ? null : ComputerName(criteria.MachineName);
            return Public(queue => criteria.Admits(queue) && (machine == null || IsSame(queue["path"].Text.Split('\\')[0], machine)))
                .Where(criteria.AdmitsTimesOf).ToArray();
        }

        public static MessageQueueEnumerator GetMessageQueueEnumerator() => new MessageQueueEnumerator(GetPublicQueues());

        public static MessageQueueEnumerator GetMessageQueueEnumerator(MessageQueueCriteria criteria) => new MessageQueueEnumerator(GetPublicQueues(criteria));

        public void Purge()
        {
            RequireAccess(CanReceive, "purge");
            Connection.CallAsync(new Request("POST", Route + "/purge")).Block();
        }

        public void Refresh() => known = Json.Null;

        /// <summary>Whether the queue is on the computer that the connection leads to.</summary>
        internal async Task<bool> IsLocalAsync()
        {
            var identity = await Connection.CallAsync(new Request("GET", "identity")).ConfigureAwait(false);
            var queue = await Connection.CallAsync(new Request("GET", Request.QueuePath(path))).ConfigureAwait(false);
            return IsSame(queue["path"].Text.Split('\\')[0], identity["computer"].Text);
        }

        private static MessageQueue At(string path) =>
            string.IsNullOrWhiteSpace(path) ? throw new ArgumentException("A queue needs a path; write it like .\\private$\\orders.", nameof(path)) : new MessageQueue(path);

        private static string ComputerName(string name) =>
            name == "." || IsSame(name, "localhost") ? PostroadConnection.Default.CallAsync(new Request("GET", "identity")).Block()["computer"].Text : name;

        private static bool IsSame(string one, string other) => string.Equals(one, other, StringComparison.OrdinalIgnoreCase);

        private static MessageQueue[] Public(Func<Json, bool> isWanted) => List(new Request("GET", "public-queues"), isWanted);

        private static MessageQueue[] List(Request request, Func<Json, bool> isWanted) =>
            PostroadConnection.Default.CallAsync(request).Block()["queues"].Items.Where(isWanted).Select(queue => new MessageQueue(queue["path"].Text)).ToArray();

        private static long Kilobytes(Json bytes) => bytes.IsNull ? InfiniteQueueSize : (long)Math.Min(Math.Ceiling(bytes.Number / Kilobyte), InfiniteQueueSize);

        private static long? Bytes(long kilobytes) =>
            kilobytes < 0 ? throw new ArgumentException("A size cannot be negative; use MessageQueue.InfiniteQueueSize for no limit.", nameof(kilobytes))
            : kilobytes >= InfiniteQueueSize ? (long?)null : kilobytes * Kilobyte;

        private void Set(string property, [AllowNull] object value) =>
            known = Connection.CallAsync(new Request("PATCH", Route) { Body = new Fields().With(property, value).ToString(), IsRepeatable = true }).Block();
    }

    /// <summary>Chooses among the public queues. What is not set does not count.</summary>
    public class MessageQueueCriteria
    {
        [AllowNull, MaybeNull]
        public string Label { get; set; }
        [AllowNull, MaybeNull]
        public string MachineName { get; set; }
        public Guid Category { get; set; }
        public DateTime CreatedAfter { get; set; }
        public DateTime CreatedBefore { get; set; }
        public DateTime ModifiedAfter { get; set; }
        public DateTime ModifiedBefore { get; set; }

        public void ClearAll()
        {
            Label = MachineName = null;
            Category = Guid.Empty;
            CreatedAfter = CreatedBefore = ModifiedAfter = ModifiedBefore = DateTime.MinValue;
        }

        internal bool Admits(Json listed) =>
            (Label == null || listed["label"].Text == Label) && (Category == Guid.Empty || listed["type"].Guid == Category);

        /// <summary>The directory does not list times, so these are asked of the queue's computer.</summary>
        internal bool AdmitsTimesOf(MessageQueue queue) =>
            (CreatedAfter == DateTime.MinValue || queue.CreateTime >= CreatedAfter)
            && (CreatedBefore == DateTime.MinValue || queue.CreateTime <= CreatedBefore)
            && (ModifiedAfter == DateTime.MinValue || queue.LastModifyTime >= ModifiedAfter)
            && (ModifiedBefore == DateTime.MinValue || queue.LastModifyTime <= ModifiedBefore);
    }

    /// <summary>Walks through the public queues as they were when it was made.</summary>
    public sealed class MessageQueueEnumerator : IEnumerator<MessageQueue>
    {
        private readonly MessageQueue[] queues;
        private int index = -1;

        internal MessageQueueEnumerator(MessageQueue[] queues) => this.queues = queues;

        public MessageQueue Current => queues.ElementAtOrDefault(index) ?? throw new InvalidOperationException("The enumerator is not on a queue; call MoveNext first.");

        object System.Collections.IEnumerator.Current => Current;

        public bool MoveNext() => ++index < queues.Length;

        public void Reset() => index = -1;

        public void Close() => Reset();

        public void Dispose() => Reset();
    }
}
