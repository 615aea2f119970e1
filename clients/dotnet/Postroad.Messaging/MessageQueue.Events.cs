using System;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    public delegate void PeekCompletedEventHandler(object sender, PeekCompletedEventArgs e);

    public delegate void ReceiveCompletedEventHandler(object sender, ReceiveCompletedEventArgs e);

    // The Begin and End forms. A read that is given a callback raises no event.
    public partial class MessageQueue
    {
        public event PeekCompletedEventHandler PeekCompleted = delegate { };
        public event ReceiveCompletedEventHandler ReceiveCompleted = delegate { };

        /// <summary>Runs the event handlers, instead of the thread pool.</summary>
        [AllowNull, MaybeNull]
        public ISynchronizeInvoke SynchronizingObject { get; set; }

        public IAsyncResult BeginPeek() => BeginPeek(InfiniteTimeout);

        public IAsyncResult BeginPeek(TimeSpan timeout, [AllowNull] object stateObject = null, [AllowNull] AsyncCallback callback = null) =>
            Begin(Read.First(timeout), stateObject, callback ?? RaisePeekCompleted);

        public IAsyncResult BeginPeek(TimeSpan timeout, Cursor cursor, PeekAction action, [AllowNull] object state, [AllowNull] AsyncCallback callback) =>
            Begin(Read.At(cursor, action, timeout), state, callback ?? RaisePeekCompleted);

        public IAsyncResult BeginReceive() => BeginReceive(InfiniteTimeout);

        public IAsyncResult BeginReceive(TimeSpan timeout, [AllowNull] object stateObject = null, [AllowNull] AsyncCallback callback = null) =>
            Begin(Read.First(timeout).Taking(Scope.None), stateObject, callback ?? RaiseReceiveCompleted);

        public IAsyncResult BeginReceive(TimeSpan timeout, Cursor cursor, [AllowNull] object state, [AllowNull] AsyncCallback callback) =>
            Begin(Read.At(cursor, PeekAction.Current, timeout).Taking(Scope.None), state, callback ?? RaiseReceiveCompleted);

        public Message EndPeek(IAsyncResult asyncResult) => End(asyncResult);

        public Message EndReceive(IAsyncResult asyncResult) => End(asyncResult);

        internal static Message End(IAsyncResult asyncResult) =>
            (asyncResult as Task<Message> ?? throw new ArgumentException("This is not the result of BeginPeek or BeginReceive.", nameof(asyncResult))).Block();

        private IAsyncResult Begin(Read read, [AllowNull] object state, AsyncCallback callback)
        {
            var result = new TaskCompletionSource<Message>(state);
            var closed = Closing;
            ReadAsync(read).ContinueWith(
                done =>
                {
                    if (done.Exception == null)
                    {
                        result.SetResult(done.Result);
                    }
                    else
                    {
                        result.SetException(done.Exception.InnerExceptions);
                    }
                    // A handler that begins the next read would otherwise undo every Close.
                    if (done.Exception == null || !closed.IsCancellationRequested)
                    {
                        // Outside any task, so that what the handler throws is not swallowed.
                        ThreadPool.QueueUserWorkItem(_ => callback(result.Task));
                    }
                },
                TaskScheduler.Default);
            return result.Task;
        }

        private void RaisePeekCompleted(IAsyncResult result) => Raise(() => PeekCompleted(this, new PeekCompletedEventArgs(result)));

        private void RaiseReceiveCompleted(IAsyncResult result) => Raise(() => ReceiveCompleted(this, new ReceiveCompletedEventArgs(result)));

        private void Raise(Action handlers)
        {
            var owner = SynchronizingObject;
            if (owner != null && owner.InvokeRequired)
            {
                owner.BeginInvoke(handlers, new object[0]);
            }
            else
            {
                handlers();
            }
        }
    }

    public class PeekCompletedEventArgs : EventArgs
    {
        internal PeekCompletedEventArgs(IAsyncResult result) => AsyncResult = result;

        public IAsyncResult AsyncResult { get; set; }
        public Message Message => MessageQueue.End(AsyncResult);
    }

    public class ReceiveCompletedEventArgs : EventArgs
    {
        internal ReceiveCompletedEventArgs(IAsyncResult result) => AsyncResult = result;

        public IAsyncResult AsyncResult { get; set; }
        public Message Message => MessageQueue.End(AsyncResult);
    }
}
