using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>What Mono's System.Messaging does not pass on to a provider, and what is Postroad's own.</summary>
    internal static class Client
    {
        public static void PropertiesAreSetAndQueuesListed()
        {
            var category = Guid.NewGuid();
            var queue = MessageQueue.Create(@".\Listed");
            Equal(MessageQueue.InfiniteQueueSize, queue.MaximumQueueSize);
            queue.Label = "listed, in public";
            queue.Category = category;
            queue.MaximumQueueSize = 3;
            queue.BasePriority = -2;
            queue.EncryptionRequired = EncryptionRequired.None;
            Equal(true, SpinWait.SpinUntil(() => MessageQueue.GetPublicQueuesByCategory(category).Length == 1, Patience));
            var found = MessageQueue.GetPublicQueuesByLabel("listed, in public").Single();
            Same(
                new object[] { "hq", "Listed", "PUBLIC=" + queue.Id, 3, -2, EncryptionRequired.None },
                new object[] { found.MachineName, found.QueueName, found.FormatName, found.MaximumQueueSize, found.BasePriority, found.EncryptionRequired });
            Equal(1, MessageQueue.GetPublicQueuesByMachine(".").Length);
            Equal(0, MessageQueue.GetPublicQueues(new MessageQueueCriteria { CreatedAfter = DateTime.Now.AddHours(1) }).Length);
            Equal("queue_quota_exceeded", Throws<MessageQueueException>(() => new MessageQueue("Label:listed, in public").Send(new string('x', 3072))).Error);
            Same(new[] { "set_queue" }, Throws<MessageQueueException>(() => new MessageQueue("Label:listed, in public").Send(new string('x', 3072))).Hints);

            Says($"PRIVATE={MessageQueue.GetMachineId(".")}\\", Create(false, "unlisted").FormatName);
            var names = MessageQueue.GetPrivateQueuesByMachine(".").Select(each => each.QueueName);
            Same(new[] { @"private$\unlisted" }, names.Where(name => name.EndsWith("isted", StringComparison.Ordinal)));
        }

        public static void LookupIdsLeadBothWays()
        {
            var queue = Create();
            Array.ForEach(new[] { "a", "b", "c" }, label => Send(queue, label));
            var middle = queue.GetAllMessages()[1].LookupId;
            var actions = new[] { MessageLookupAction.First, MessageLookupAction.Previous, MessageLookupAction.Current, MessageLookupAction.Next, MessageLookupAction.Last };
            Equal("aabcc", string.Concat(actions.Select(action => queue.PeekByLookupId(action, middle).Label)));
            Equal("b", queue.ReceiveByLookupId(middle).Label);
            Throws<InvalidOperationException>(() => queue.PeekByLookupId(middle));
        }

        public static void CursorsStepAsInMsmq()
        {
            var queue = Create(true);
            Array.ForEach(new[] { "a", "b" }, label => queue.Send("", label, MessageQueueTransactionType.Single));
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            using (var cursor = queue.CreateCursor())
            {
                Fails(MessageQueueErrorCode.IllegalCursorAction, () => queue.Peek(TimeSpan.Zero, cursor, PeekAction.Next));
                Equal("a", queue.Peek(TimeSpan.Zero, cursor, PeekAction.Current).Label);
                queue.Receive();
                Fails(MessageQueueErrorCode.MessageAlreadyReceived, () => queue.Receive(TimeSpan.Zero, cursor));
                Equal("b", queue.Peek(TimeSpan.Zero, cursor, PeekAction.Next).Label);
                Equal("b", queue.Receive(TimeSpan.Zero, cursor, transaction).Label);
            }
            queue.Close();
            transaction.Commit();
            IsEmpty(queue);
        }

        public static void AnExclusiveQueueKeepsOthersOutUntilItCloses()
        {
            var shared = Create();
            Send(shared, "a");
            var exclusive = new MessageQueue(shared.Path, true);
            Equal("a", exclusive.Peek().Label);
            Fails(MessageQueueErrorCode.SharingViolation, () => shared.Receive(TimeSpan.Zero));
            Equal(false, shared.CanRead);
            Same(new[] { "a" }, Labels(shared));
            exclusive.Dispose();
            Fails(MessageQueueErrorCode.AccessDenied, () => new MessageQueue(shared.Path, QueueAccessMode.Peek).Receive());
            Equal("a", shared.Receive(TimeSpan.Zero).Label);
        }

        public static void WaitsEndByCancellingOrClosing()
        {
            var queue = Create(true);
            var cancel = new CancellationTokenSource();
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            queue.Send("never", transaction);
            var cancelled = new[] { queue.ReceiveAsync(cancel.Token), queue.ReceiveAsync(Patience, transaction, cancel.Token) };
            var closed = queue.ReceiveAsync();
            cancel.Cancel();
            Array.ForEach(cancelled, task => Throws<OperationCanceledException>(() => task.GetAwaiter().GetResult()));
            Equal(MessageQueueTransactionStatus.Aborted, transaction.Status);
            queue.Close();
            Fails(MessageQueueErrorCode.OperationCanceled, () => closed.GetAwaiter().GetResult());
            IsEmpty(queue);
        }

        public static void ManyReceiversGetEachMessageOnce()
        {
            var queue = Create();
            var numbers = Enumerable.Range(0, 20).ToArray();
            var receives = numbers.Select(number => queue.ReceiveAsync(Patience)).ToArray();
            Task.WaitAll(numbers.Select(number => queue.SendAsync(new Message { AppSpecific = number })).ToArray());
            Same(numbers, Task.WhenAll(receives).Result.Select(message => message.AppSpecific).OrderBy(number => number));
        }

        public static void ATransactionGivesIdsAtItsCommitAndAbortsWhenDisposed()
        {
            var queue = Create(true);
            var message = new Message("");
            var transaction = new MessageQueueTransaction();
            Throws<InvalidOperationException>(() => queue.Send(message, transaction));
            transaction.Begin();
            queue.Send(message, transaction);
            Says("after Commit", Throws<InvalidOperationException>(() => Console.WriteLine(message.Id)).Message);
            transaction.Commit();
            transaction.Begin();
            queue.ReceiveById(message.Id, transaction);
            transaction.Dispose();
            Equal(1L, queue.Peek(Patience).AbortCount);
        }

        public static void ARefusedCommitCountsAsAnAttempt()
        {
            var queue = Create(true);
            queue.Send("", MessageQueueTransactionType.Single);
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            queue.Receive(transaction);
            new MessageQueue(queue.Path + "-missing").Send("", transaction);
            Fails(MessageQueueErrorCode.QueueNotFound, transaction.Commit);
            Equal(1L, queue.Peek(Patience).AbortCount);
        }

        public static void RightsAreMappedAndNeverWidened()
        {
            var queue = Create();
            var clerks = new MessageQueue(queue.Path) { Connection = Connect("CLERK_TOKEN") };
            Send(clerks, "a");
            Fails(MessageQueueErrorCode.AccessDenied, () => clerks.Peek(TimeSpan.Zero));
            queue.SetPermissions(@"CORP\Clerk", MessageQueueAccessRights.PeekMessage);
            Same(new[] { "a" }, Labels(clerks));
            Fails(MessageQueueErrorCode.AccessDenied, () => clerks.Receive(TimeSpan.Zero));
            Throws<ArgumentException>(() => queue.SetPermissions("clerk", MessageQueueAccessRights.SetQueueProperties));
            queue.SetPermissions(new AccessControlList
            {
                new MessageQueueAccessControlEntry(new Trustee("Everyone"), MessageQueueAccessRights.FullControl),
                new MessageQueueAccessControlEntry(new Trustee("clerk"), MessageQueueAccessRights.WriteMessage, AccessControlEntryType.Deny),
            });
            Equal("a", clerks.Receive(TimeSpan.Zero).Label);
            Fails(MessageQueueErrorCode.AccessDenied, () => Send(clerks, "b"));
            queue.ResetPermissions();
            Send(clerks, "c");
            Fails(MessageQueueErrorCode.AccessDenied, () => clerks.Peek(TimeSpan.Zero));
        }

        public static void DefaultsApplyToBareObjectsAndExpiryLeavesADeadLetter()
        {
            var queue = Create();
            queue.DefaultPropertiesToSend.Label = "stale";
            queue.DefaultPropertiesToSend.UseDeadLetterQueue = true;
            queue.DefaultPropertiesToSend.TimeToBeReceived = TimeSpan.Zero;
            queue.Send(17);
            var dead = new MessageQueue(@".\Deadletter$") { Formatter = new XmlMessageFormatter(new[] { "System.Int32" }) }.Receive(Patience);
            Same(new object[] { "stale", 17, Acknowledgment.ReceiveTimeout }, new[] { dead.Label, dead.Body ?? "", dead.Acknowledgment });
            Says("time to be received", dead.Reason);
        }

        public static void FormattersReadOnlyWhatTheyShould()
        {
            var queue = Create();
            queue.Formatter = new ActiveXMessageFormatter();
            foreach (var value in new object[] { "t\u00e9xt", -7, 2.5, true, Guid.NewGuid() })
            {
                queue.Send(value);
                Equal(value, queue.Receive().Body);
            }
            queue.Formatter = new XmlMessageFormatter(new[] { typeof(string) });
            queue.Send(17);
            Says("<int>", Throws<InvalidOperationException>(() => Console.WriteLine(queue.Receive().Body)).Message);
            var withDtd = new Message { BodyStream = new MemoryStream(Encoding.UTF8.GetBytes("<!DOCTYPE string [<!ENTITY e 'x'>]><string>&e;</string>")) };
            Equal(false, queue.Formatter.CanRead(withDtd));
        }

        public static void AwkwardTextAndBytesSurviveJson()
        {
            var queue = Create();
            foreach (var label in new[] { "", " ", "null", "a\tb\r\n\u0001", "\\/Date(0)\\/", "<&>\"\u2028\ufffd\U0001F4E8" })
            {
                queue.Send("", label);
                Equal(label, queue.Receive().Label);
            }
            queue.Send("", "half \ud83d");
            Equal("half \ufffd", queue.Receive().Label);

            // In base64 these are all slashes, which some writers escape.
            var body = Enumerable.Repeat((byte)0xFF, 4000000).ToArray();
            queue.Send(new Message { BodyStream = new MemoryStream(body) });
            var received = new MemoryStream();
            queue.Receive().BodyStream.CopyTo(received);
            Equal(true, body.SequenceEqual(received.ToArray()));
        }

        public static void MistakesAreNamed()
        {
            var queue = Create();
            Says("limit is 249", Fails(MessageQueueErrorCode.LabelTooLong, () => queue.Send("", new string('x', 250))));
            Says("4 MiB", Fails(MessageQueueErrorCode.InsufficientResources, () => queue.Send(new Message { BodyStream = new MemoryStream(new byte[4 << 20]) })));
            Fails(MessageQueueErrorCode.IllegalFormatName, () => new MessageQueue("FormatName:DIRECT=X:y").Send(""));
            Says("GUID", Throws<InvalidOperationException>(() => queue.PeekById("17")).Message);
            Throws<ArgumentException>(() => new PostroadConnection("hq:7802", "token"));

            var elsewhere = new MessageQueue(@"nowhere\private$\orders") { Connection = Connect("POSTROAD_TOKEN") };
            var warnings = new List<string>();
            elsewhere.Connection.Warning += warnings.Add;
            elsewhere.Send("waits");
            Says("nowhere", warnings.Single());
            queue.Connection = new PostroadConnection(queue.Connection.Address.ToString(), "wrong");
            Says("postroad user token", Fails(MessageQueueErrorCode.InvalidCertificate, () => queue.Send("")));
        }

#if !NETFRAMEWORK
        public static void TheCurrentActivityIsTheParent()
        {
            var queue = Create();
            using (var activity = new System.Diagnostics.Activity("checkout") { TraceStateString = "long=" + new string('x', 600) + ",shop=7" }.Start())
            {
                queue.Send("");
                var message = queue.Receive();
                Says($"00-{activity.TraceId}-", message.TraceParent);
                Equal("shop=7", message.TraceState);
            }
        }
#endif

        internal static PostroadConnection Connect(string tokenVariable) =>
            new PostroadConnection(PostroadConnection.Default.Address.ToString(), Environment.GetEnvironmentVariable(tokenVariable) ?? "");
    }
}
