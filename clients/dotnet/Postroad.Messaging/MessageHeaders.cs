using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Linq;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>
    /// Named values that travel with a message. Each is a string, a long, a finite double or a bool, and
    /// keeps its type. Other integers are stored as long, and a float as double. Case matters in names.
    /// A send is refused past 64 headers, 128 bytes in a name, or 16 KiB in all.
    /// </summary>
    public sealed class MessageHeaders : IDictionary<string, object>
    {
        private readonly IDictionary<string, object> values = new SortedDictionary<string, object>(StringComparer.Ordinal);

        internal MessageHeaders()
        {
        }

        public int Count => values.Count;
        public ICollection<string> Keys => values.Keys;
        public ICollection<object> Values => values.Values;
        bool ICollection<KeyValuePair<string, object>>.IsReadOnly => false;

        public object this[string key]
        {
            get => values.TryGetValue(key, out var value) ? value : throw new KeyNotFoundException($"The message has no header \"{key}\"; ask with ContainsKey or Get.");
            set => values[key] = Checked(key, value);
        }

        /// <summary>The value, or <paramref name="fallback"/> if there is no such header. An int may be asked of a long, and a double of either.</summary>
        /// <exception cref="InvalidCastException">The header has another type.</exception>
        /// <exception cref="OverflowException">The number does not fit.</exception>
        public T Get<T>(string key, T fallback)
        {
            if (!values.TryGetValue(key, out var value))
            {
                return fallback;
            }
            var wanted = Nullable.GetUnderlyingType(typeof(T)) ?? typeof(T);
            return value is T exact ? exact
                : value is long && (wanted == typeof(int) || wanted == typeof(double)) ? (T)Convert.ChangeType(value, wanted, CultureInfo.InvariantCulture)
                : throw new InvalidCastException($"The header \"{key}\" is of type {value.GetType().Name}, not {wanted.Name}; ask for that type.");
        }

        public void Add(string key, object value) => values.Add(key, Checked(key, value));

        public bool ContainsKey(string key) => values.ContainsKey(key);

#if NETFRAMEWORK
        public bool TryGetValue(string key, out object value) => values.TryGetValue(key, out value);
#else
        public bool TryGetValue(string key, [MaybeNullWhen(false)] out object value) => values.TryGetValue(key, out value);
#endif

        public bool Remove(string key) => values.Remove(key);

        public void Clear() => values.Clear();

        public IEnumerator<KeyValuePair<string, object>> GetEnumerator() => values.GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        void ICollection<KeyValuePair<string, object>>.Add(KeyValuePair<string, object> item) => Add(item.Key, item.Value);

        bool ICollection<KeyValuePair<string, object>>.Contains(KeyValuePair<string, object> item) => values.Contains(item);

        bool ICollection<KeyValuePair<string, object>>.Remove(KeyValuePair<string, object> item) => values.Remove(item);

        void ICollection<KeyValuePair<string, object>>.CopyTo(KeyValuePair<string, object>[] array, int arrayIndex) => values.CopyTo(array, arrayIndex);

        internal Fields ToFields() => values.Aggregate(new Fields(), (fields, header) => fields.With(header.Key, header.Value));

        internal void Read(Json headers)
        {
            foreach (var header in headers.Members)
            {
                values[header.Key] = header.Value.Scalar;
            }
        }

        private static object Checked(string key, object value)
        {
            if (value is string || value is bool || value is long)
            {
                return value;
            }
            if (value is int || value is uint || value is short || value is ushort || value is byte || value is sbyte || (value is ulong large && large <= long.MaxValue))
            {
                return Convert.ToInt64(value, CultureInfo.InvariantCulture);
            }
            if (value is double || value is float)
            {
                var number = Convert.ToDouble(value, CultureInfo.InvariantCulture);
                return !double.IsNaN(number) && !double.IsInfinity(number)
                    ? number
                    : throw new ArgumentException($"The header \"{key}\" is {number}; use a finite number.", nameof(value));
            }
            throw value == null
                ? new ArgumentNullException(nameof(value), $"The header \"{key}\" cannot be null; use Remove.")
                : new ArgumentException($"The header \"{key}\" cannot hold this {value.GetType().Name}; convert it to a string, a long, a double or a bool.", nameof(value));
        }
    }
}
