using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
#if SYSTEM_MESSAGING
using System.Messaging;
#else
using Postroad.Messaging;
#endif
using static Tests.Program;

// System.Messaging marks its first enumerator as obsolete, and old programs use it all the same.
#pragma warning disable 618

namespace Tests
{
    [Serializable]
    public class Order
    {
        public int Crates { get; set; }
        public string Fruit { get; set; } = "";
    }

    /// <summary>Code for MSMQ. It is compiled against Mono's System.Messaging too, with only the using line changed.</summary>
    internal static class Portable
    {
        public static void QueuesAreCreatedPurgedAndDeleted()
        {
            const string path = @".\Private$\Short Lived";
            Equal(false, MessageQueue.Exists(path));
            var queue = MessageQueue.Create(path);
            Equal(true, MessageQueue.Exists(path));
            Fails(MessageQueueErrorCode.QueueExists, () => MessageQueue.Create(path));
            queue.Send("gone");
            queue.Purge();
            IsEmpty(queue);
            MessageQueue.Delete(path);
            Fails(MessageQueueErrorCode.QueueNotFound, () => queue.Send("lost"));
        }

        public static void ObjectsTravelAsXml()
        {
            var queue = Create();
            queue.Formatter = new XmlMessageFormatter(new[] { typeof(Order) });
            queue.Send(new Order { Crates = 2, Fruit = "\u00e4pples & <pears>" }, "order \"17\" \U0001F4E8");
            Says("<Crates>2</Crates>", new StreamReader(queue.Peek(Patience).BodyStream).ReadToEnd());
            var message = queue.Receive(Patience);
            Equal("order \"17\" \U0001F4E8", message.Label);
            Equal("\u00e4pples & <pears>", (message.Body as Order)?.Fruit);
            Equal(true, message.Recoverable);
            IsEmpty(queue);
        }

#if NETFRAMEWORK
        public static void ObjectsTravelInBinary()
        {
            var queue = Create();
            queue.Formatter = new BinaryMessageFormatter();
            queue.Send(new Message(new Order { Crates = 7 }, new BinaryMessageFormatter()));
            var message = queue.Receive(Patience);
            Equal(0x300, message.BodyType);
            Equal(7, (message.Body as Order)?.Crates);
        }
#endif

        public static void BytesAndPropertiesArriveUnchanged()
        {
            var queue = Create();
            var bytes = Enumerable.Range(0, 256).Select(number => (byte)number).ToArray();
            var sent = new Message
            {
                BodyStream = new MemoryStream(bytes),
                BodyType = -2,
                Extension = bytes.Skip(200).ToArray(),
                AppSpecific = -5,
                Priority = MessagePriority.High,
                Recoverable = false,
                UseDeadLetterQueue = true,
                TimeToBeReceived = TimeSpan.FromHours(2),
                CorrelationId = "0f8fad5b-d9cb-469f-a165-70867728950e\\-1",
            };
            queue.Send(sent);
            var message = queue.Receive(Patience);
            var body = new MemoryStream();
            message.BodyStream.CopyTo(body);
            Same(bytes, body.ToArray());
            Same(sent.Extension, message.Extension);
            Same(
                new object[] { sent.Id, sent.CorrelationId, -2, -5, MessagePriority.High, false, true, 2, "hq", MessageType.Normal },
                new object[]
                {
                    message.Id, message.CorrelationId, message.BodyType, message.AppSpecific, message.Priority, message.Recoverable,
                    message.UseDeadLetterQueue, Math.Round(message.TimeToBeReceived.TotalHours), message.SourceMachine, message.MessageType,
                });
            Equal(0.0, Math.Round((DateTime.Now - message.SentTime).TotalHours));
        }

#if SYSTEM_MESSAGING
        public static void TextCorrelatesInMsmqsForm()
        {
            var queue = Create();
            queue.Send(new Message("") { CorrelationId = "order 7" });
            Equal("6564726f-2072-0037-0000-000000000000\\0", queue.Receive().CorrelationId);
        }
#endif

        public static void MessagesAreSelectedById()
        {
            var queue = Create();
            var first = Send(queue, "first");
            var second = Send(queue, "second");
            queue.Send(new Message("answer") { Label = "answer", CorrelationId = first.Id });
            Equal("second", queue.PeekById(second.Id).Label);
            Equal("answer", queue.PeekByCorrelationId(first.Id).Label);
            Equal("answer", queue.ReceiveByCorrelationId(first.Id, Patience).Label);
            Equal("second", queue.ReceiveById(second.Id).Label);
            Throws<InvalidOperationException>(() => queue.ReceiveById(second.Id));
            Fails(MessageQueueErrorCode.IOTimeout, () => queue.PeekById(second.Id, TimeSpan.FromMilliseconds(20)));
            Same(new[] { "first" }, Labels(queue));
        }

        public static void EnumeratorsFollowPriorityAndSkipNothingAfterARemoval()
        {
            var queue = Create();
            Array.ForEach(new[] { "drop", "drop", "keep" }, label => Send(queue, label));
            queue.Send(new Message("") { Label = "urgent", Priority = MessagePriority.Highest });
            using (var each = queue.GetMessageEnumerator())
            {
                while (each.MoveNext())
                {
                    if (each.Current.Label == "drop")
                    {
                        Equal("drop", each.RemoveCurrent().Label);
                    }
                }
            }
            Same(new[] { "urgent", "keep" }, Labels(queue));
        }

        public static void ReadsCompleteThroughEventsAndCallbacks()
        {
            var queue = Create();
            var seen = new BlockingCollection<string>();
            queue.PeekCompleted += (sender, e) => seen.Add("peeked " + queue.EndPeek(e.AsyncResult).Label);
            queue.BeginPeek();
            Send(queue, "a");
            Equal("peeked a", Next(seen));
            queue.BeginReceive(Patience, "state", result => seen.Add(result.AsyncState + " " + queue.EndReceive(result).Label));
            Equal("state a", Next(seen));

            var waiting = queue.BeginReceive();
            Send(queue, "b");
            Equal(true, waiting.AsyncWaitHandle.WaitOne(Patience));
            Equal("b", queue.EndReceive(waiting).Label);
            Fails(MessageQueueErrorCode.IOTimeout, () => queue.EndReceive(queue.BeginReceive(TimeSpan.Zero)));
        }

        public static void AHandlerKeepsReceiving()
        {
            var queue = Create();
            var seen = new BlockingCollection<string>();
            queue.ReceiveCompleted += (sender, e) =>
            {
                seen.Add(queue.EndReceive(e.AsyncResult).Label);
                if (seen.Count < 3)
                {
                    queue.BeginReceive();
                }
                else
                {
                    seen.CompleteAdding();
                }
            };
            queue.BeginReceive();
            Array.ForEach(new[] { "a", "b", "c" }, label => Send(queue, label));
            Equal(true, System.Threading.SpinWait.SpinUntil(() => seen.IsAddingCompleted, Patience));
            Same(new[] { "a", "b", "c" }, seen);
        }

        public static void AnAbortUndoesAllAndACommitDoesAll()
        {
            var from = Create(true, "from");
            var to = Create(true, "to");
            from.Send("", "payment", MessageQueueTransactionType.Single);
            foreach (var commits in new[] { false, true })
            {
                using (var transaction = new MessageQueueTransaction())
                {
                    transaction.Begin();
                    Equal("payment", from.Receive(Patience, transaction).Label);
                    to.Send("", "debit", transaction);
                    to.Send("", "credit", transaction);
                    IsEmpty(from);
                    IsEmpty(to);
                    (commits ? (Action)transaction.Commit : transaction.Abort)();
                    Equal(commits ? MessageQueueTransactionStatus.Committed : MessageQueueTransactionStatus.Aborted, transaction.Status);
                }
                Same(commits ? new string[0] : new[] { "payment" }, Labels(from));
                Same(commits ? new[] { "debit", "credit" } : new string[0], Labels(to));
            }
            var debit = to.Receive(Patience, MessageQueueTransactionType.Single);
            var credit = to.Receive(Patience);
            Same(new[] { true, false, false, true }, new[] { debit.IsFirstInTransaction, debit.IsLastInTransaction, credit.IsFirstInTransaction, credit.IsLastInTransaction });
            Equal(debit.TransactionId, credit.TransactionId);
            IsEmpty(to);
            Fails(MessageQueueErrorCode.TransactionUsage, () => to.Send("outside"));
        }

        public static void AnswersAndAcknowledgmentsFindTheirQueues()
        {
            var replies = Create(false, "replies");
            var admin = Create(false, "admin");
            var service = Create(false, "service");
            var request = new Message("ping") { ResponseQueue = replies, AdministrationQueue = admin, AcknowledgeType = AcknowledgeTypes.FullReceive };
            new MessageQueue(@"FormatName:DIRECT=OS:hq\private$\service").Send(request);
            var asked = service.Receive(Patience);
            asked.ResponseQueue?.Send(new Message("pong") { CorrelationId = asked.Id });
            replies.Formatter = new XmlMessageFormatter(new[] { typeof(string) });
            Equal("pong", replies.ReceiveByCorrelationId(request.Id, Patience).Body);
            var acknowledgment = admin.ReceiveByCorrelationId(request.Id, Patience);
            Equal(Acknowledgment.Receive, acknowledgment.Acknowledgment);
            Equal(MessageType.Acknowledgment, acknowledgment.MessageType);
        }

        public static void AJournalKeepsWhatWasReceived()
        {
            var queue = Create(false, "journaled");
            queue.UseJournalQueue = true;
            Send(queue, "kept");
            queue.Receive(Patience);
            Same(new[] { "kept" }, Labels(new MessageQueue(@".\private$\journaled\Journal$")));
        }

        public static void AnAmbientTransactionIsRefused()
        {
            var queue = Create(true);
            using (new System.Transactions.TransactionScope())
            {
                Says("TransactionScope", Fails(MessageQueueErrorCode.TransactionEnlist, () => queue.Send("", MessageQueueTransactionType.Automatic)));
                Fails(MessageQueueErrorCode.TransactionEnlist, () => queue.Receive(TimeSpan.Zero, MessageQueueTransactionType.Single));
                using (new System.Transactions.TransactionScope(System.Transactions.TransactionScopeOption.Suppress))
                {
                    queue.Send("", "apart", MessageQueueTransactionType.Single);
                }
            }
            Same(new[] { "apart" }, Labels(queue));
        }

        internal static MessageQueue Create(bool transactional = false, [CallerMemberName] string name = "") =>
            MessageQueue.Create(@".\private$\" + name, transactional);

        internal static Message Send(MessageQueue queue, string label)
        {
            var message = new Message(label) { Label = label };
            queue.Send(message);
            return message;
        }

        internal static List<string> Labels(MessageQueue queue)
        {
            var labels = new List<string>();
            foreach (Message message in queue)
            {
                labels.Add(message.Label);
            }
            return labels;
        }

        internal static string Fails(MessageQueueErrorCode code, Action action)
        {
            var failure = Throws<MessageQueueException>(action);
            Equal(code, failure.MessageQueueErrorCode);
            return failure.Message;
        }

        internal static void IsEmpty(MessageQueue queue) => Fails(MessageQueueErrorCode.IOTimeout, () => queue.Peek(TimeSpan.Zero));

        private static string Next(BlockingCollection<string> seen) => seen.TryTake(out var next, Patience) ? next : "nothing";
    }
}
